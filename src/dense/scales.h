/* The scales that stored chunks use, which are the ones to try when their values are written again.
 */
#pragma once

#include "codec/scale.h"
#include "store/blocks.h"

bool tdb_has_use_for_scales(const tdb_schema *schema);

/* Those that packed data with this factor and offset is unpacked by, if the schema has a use for
 * them. They are kept in `room`. */
tdb_scales tdb_packing_scales(const tdb_schema *schema, double factor, double offset,
                              tdb_scale room[2]);

/* For a chunk that is about to be encoded: the tolerance's; or else those that its cells have in
 * `source`, and the tensor's list. In scratch memory. */
tdb_status tdb_scales_for_chunk(const tdb_stored *tensor, const tdb_stored *source,
                                const int64_t *cell, tdb_scales *scales);

/* Visit each chunk that a region meets. Damaged ones are passed over, since a write must be able to
 * mend them. */
typedef tdb_status tdb_payload_fn(void *context, tdb_bytes payload);
tdb_status tdb_payloads_visit(const tdb_stored *tensor, const tdb_region *region,
                              tdb_payload_fn *visit, void *context);
