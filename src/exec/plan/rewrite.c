/* Trying the engine's rules on a node. The rules themselves are in ops/rules. */
#include <stdlib.h>

#include "exec/plan/passes.h"
#include "expr/layout.h"

/* TENSORDB_SKIP_RULES is "all", or names with commas between them. */
static bool is_skipped(const tdb_rule *rule)
{
    const char *list = getenv("TENSORDB_SKIP_RULES");
    if (!list || !strcmp(list, "all"))
        return list != NULL;
    for (size_t length; (length = strcspn(list, ",")); list += length + (list[length] != '\0'))
        if (!strncmp(list, rule->name, length) && !rule->name[length])
            return true;
    return false;
}

/* An offer that fails, as at a limit of depth or rank, leaves the node as it is. */
tdb_expr *tdb_rewrite(tdb_expr *node)
{
    for (const tdb_rule *rule = tdb_engine_of(node->txn)->rules; rule->name; rule++) {
        tdb_expr *offer = rule->kind == node->kind ? rule->apply(node) : NULL;
        if (tdb_failed(offer) ||
            ((offer->fill || node->fill) && !tdb_is_same_value(offer->fill, node->fill)) ||
            is_skipped(rule))
            continue;
        assert(offer->dtype == node->dtype && offer->rank == node->rank &&
               tdb_shape_equal(node->rank, offer->shape, node->shape));
        return offer;
    }
    return NULL;
}
