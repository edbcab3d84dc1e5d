#pragma once

#include "ops/algebra/sheet.h"

/* Whether all eigenvalues of a symmetric matrix are over `bound`, to rounding. Its upper triangle
 * is read and kept, and what lies under the diagonal is used up. Takes scratch. */
tdb_status tdb_eigenvalues_exceed(tdb_job *job, tdb_sheet symmetric, double bound, bool *exceed);
