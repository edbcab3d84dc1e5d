/* A value that was built from stored tensors carries labels, which are the dataset's coordinates.
 */
#include "dataset/dataset.h"
#include "exec/write/coordinates.h"

static tdb_status describe_labels(tdb_dataset *dataset, const char *name, const char *dim,
                                  tdb_expr *labels)
{
    const tdb_stored *origin = labels->origin ? &labels->origin->tensor->now.stored : NULL;
    tdb_var *m;
    TDB_TRY(tdb_dataset_describe(dataset, name, labels, &dim, &m));
    m->labelled = tdb_retain(labels);
    tdb_attributes *attributes = &m->parts[TDB_INCOMING].attributes;
    if (origin)
        TDB_TRY(tdb_attributes_load_in(dataset->txn, origin->view, origin->name, attributes));
    tdb_attributes_remove(attributes, "bounds");
    tdb_attributes_remove(attributes, "climatology");
    return TDB_OK;
}

static tdb_status describe_axis(tdb_dataset *dataset, const tdb_var *m, int axis)
{
    const char *dim = m->labelled->dims[axis];
    tdb_expr *labels;
    bool equal;
    TDB_TRY(tdb_labels_of(m->labelled, axis, &labels));
    if (!labels)
        return TDB_OK;
    const char *name =
        tdb_dataset_text(dataset, "%.*s%s", (int)tdb_group_length(m->name), m->name, dim);
    if (!name)
        return TDB_ENOMEM;
    const tdb_var *known = tdb_var_find(dataset, name);
    if (!known)
        return describe_labels(dataset, name, dim, labels);
    if (known == m)
        return TDB_OK;
    tdb_expr *theirs = known->labelled ? known->labelled : known->parts[TDB_INCOMING].value;
    if ((equal = theirs->rank == 1))
        TDB_TRY(tdb_labels_compare(theirs, labels, &equal));
    return equal ? TDB_OK
                 : TDB_FAIL(TDB_ESHAPE, "it has other labels along '%s' than the dataset", dim);
}

tdb_status tdb_own_labels_describe(tdb_dataset *dataset)
{
    tdb_var *m;
    TDB_EACH (m, dataset->members)
        for (int axis = 0; m->labelled && axis < m->labelled->rank; axis++)
            TDB_TRY(tdb_var_outcome(dataset, m, describe_axis(dataset, m, axis)));
    return TDB_OK;
}
