/* Parcels as statements. */
#pragma once

#include "dense/parcel.h"
#include "txn/txn.h"

/* `parcel` has been opened for this tensor. Not for use inside a statement. */
tdb_status tdb_tensor_take_parcel(tdb_tensor *tensor, const tdb_parcel *parcel);
