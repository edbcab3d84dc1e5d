/* Which column of a folder's list is which. Cell Ranger's are id, symbol and type, but lists that
 * went through R or pandas are often arranged otherwise. */
#include <stdlib.h>

#include "format/tenx/tenx.h"
#include "format/text_cells.h"

static const char digits[] = "0123456789", capitals[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

/* How many cells of a column are of each kind. */
typedef struct census {
    int64_t cells, integers, accessions, types;
    int64_t row_numbers[2]; /* counted from 0, and from 1 */
} census;

/* Of Ensembl, FlyBase, WormBase or TAIR. */
static bool is_accession(const char *text)
{
    const char *number = !strncmp(text, "ENS", 3)      ? text + strspn(text, capitals)
                         : !strncmp(text, "FBgn", 4)   ? text + 4
                         : !strncmp(text, "WBGene", 6) ? text + 6
                         : !strncmp(text, "AT", 2) && text[2] && text[3] == 'G' ? text + 4
                                                                                : "";
    return strspn(number, digits) >= 5;
}

static bool is_feature_type(const char *text)
{
    return !strcmp(text, "Gene Expression") || !strcmp(text, "Peaks") || strstr(text, " Capture");
}

static tdb_status take_census(tdb_expr *column, census *c)
{
    tdb_text_cells cells = {0};
    TDB_TRY(column ? tdb_text_cells_of(column, &cells) : TDB_OK);
    *c = (census){cells.count};
    for (int64_t row = 0; row < cells.count; row++) {
        const char *text = tdb_text_cell(&cells, row);
        if (!text || !*text)
            continue;
        const bool is_integer = !text[strspn(text, digits)];
        c->integers += is_integer;
        c->accessions += is_accession(text);
        c->types += is_feature_type(text);
        for (int base = 0; is_integer && base < 2; base++)
            c->row_numbers[base] += strtoll(text, NULL, 10) == row + base;
    }
    return TDB_OK;
}

static bool are_all(const census *c, int64_t count)
{
    return count && count == c->cells;
}

static bool are_most(const census *c, int64_t count)
{
    return count > c->cells / 2;
}

tdb_status tdb_tenx_drop_row_numbers(tdb_tenx_list *list)
{
    census first;
    TDB_TRY(take_census(list->width > 1 ? list->columns[0] : NULL, &first));
    if (!are_all(&first, tdb_max(first.row_numbers[0], first.row_numbers[1])))
        return TDB_OK;
    for (size_t i = 1; i < list->width; i++)
        list->columns[i - 1] = list->columns[i];
    list->columns[--list->width] = NULL;
    return TDB_OK;
}

tdb_status tdb_tenx_genes_find(const tdb_tenx_list *list, tdb_tenx_genes *genes)
{
    tdb_expr *const *columns = list->columns;
    census c[3];
    for (size_t i = 0; i < TDB_COUNT_OF(c); i++)
        TDB_TRY(take_census(columns[i], &c[i]));
    if (are_all(&c[1], c[1].integers) && are_all(&c[2], c[2].integers))
        return TDB_FAIL(TDB_EFORMAT, "its second and third columns are numbers, as in a BED file, "
                                     "and no names; put an id and a name before them");
    if (!columns[1] || are_most(&c[1], c[1].types)) {
        *genes = (tdb_tenx_genes){columns[0], columns[0], columns[1], 2};
        return TDB_OK;
    }
    const bool names_first = (are_most(&c[1], c[1].accessions) || are_most(&c[1], c[1].integers)) &&
                             !are_most(&c[0], c[0].accessions + c[0].integers);
    *genes = (tdb_tenx_genes){columns[names_first], columns[!names_first], columns[2], 3};
    return TDB_OK;
}
