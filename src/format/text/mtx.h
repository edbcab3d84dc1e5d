/* Matrix Market, for formats that have such a file as a part. */
#pragma once

#include "format/format.h"

/* What the importer's input holds. The value does not go on reading that. */
tdb_expr *tdb_mtx_value(tdb_importer *importer, bool transposed);
