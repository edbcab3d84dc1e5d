/* Dense evaluation. A plan turns each node, cut down to the region that is needed of it, into a
 * stream, and a stream fills any box of itself on request by pulling boxes from its inputs.
 *
 *  1. Reading changes nothing but scratch memory, so any number of threads may read one stream.
 *  2. A box is not empty, and no larger than a tile: about the plan's `most_cells`, or one chunk.
 *  3. Tiles depend on shapes, chunks and the budget, never on the number of threads; but for the
 *     panels of a dense product.
 *  4. What would be computed over and over is materialized: evaluated once, before its users.
 *  5. A stream reads no stream but its inputs, which are prepared before it and released after its
 *     last use of them.
 *  6. A stream holds no intermediate results beyond the footprint that it declares. */
#pragma once

#include <assert.h>

#include "base/text.h"
#include "dense/foresee.h"
#include "expr/expr.h"

/* Sharing in a graph can double the reads at each level; materializing starts the count again. */
enum { TDB_MOST_FANOUT = 64 };

/* Entries are worked on so many at a time, where that takes arrays on the stack. */
enum { TDB_STRIP = 1024 };

/* TDB_TRY(), releasing the scratch memory that the call takes. */
#define TDB_TRY_IN_SCRATCH(call)                      \
    do {                                              \
        tdb_arena_mark try_mark = tdb_scratch_mark(); \
        tdb_status scratch_status = (call);           \
        tdb_scratch_release(try_mark);                \
        TDB_TRY(scratch_status);                      \
    } while (0)

typedef struct tdb_plan tdb_plan;
typedef struct tdb_stream tdb_stream;

/* The bytes that a stream holds, apart from the scratch memory of reading. For entries they are
 * estimates from above. */
typedef struct tdb_footprint {
    /* Intermediate results, in memory while the budget lasts and then in temporary files: */
    int64_t kept;      /* from its preparing until its release */
    int64_t transient; /* only while it is prepared */
    int64_t buffers;   /* likewise, but always in memory */
} tdb_footprint;

typedef struct tdb_stream_class {
    const char *name;
    tdb_status (*read)(const tdb_stream *stream, const tdb_box *box, const tdb_window *out);
    /* The rest may be NULL. `prepare` runs once before any read, after that of the inputs. */
    tdb_status (*prepare)(tdb_stream *stream);
    tdb_status (*summarize)(const tdb_stream *stream, const tdb_box *box, tdb_summary *summary,
                            tdb_knowledge *known);
    void (*release)(tdb_stream *stream);
    tdb_footprint (*footprint)(const tdb_stream *stream);
    /* Its values at up to TDB_STRIP cells, if single cells are cheap without keeping it all. */
    void (*look_up)(const tdb_stream *stream, const tdb_columns *at, char *values);

    /* What spares it reading all of its first input: summaries of a tile, or of everything; or
     * indices that only a run knows. */
    tdb_status (*is_answered)(const tdb_stream *stream, const tdb_box *tile, bool *answered);
    bool reads_no_values;
    bool gathers;

    /* What a read will ask of its inputs, where the rule in foresee.c would be wrong. */
    tdb_status (*foresee)(const tdb_stream *stream, const tdb_box *box, tdb_foresight sight);
} tdb_stream_class;

/* A stream's own chunks, the boxes that are cheapest to read: cuts fall where position + phase is a
 * multiple of size. */
typedef struct tdb_chunking {
    int64_t size[TDB_MAX_RANK], phase[TDB_MAX_RANK];
    bool strict; /* reading part of a chunk costs as much as reading all of it */
} tdb_chunking;

/* The first member of each class's own struct. */
struct tdb_stream {
    const tdb_stream_class *class;
    tdb_plan *plan;
    const tdb_expr *node; /* that it was made for */
    tdb_dtype dtype;
    size_t size; /* of an element */
    int rank;
    int64_t shape[TDB_MAX_RANK];
    tdb_chunking chunking;
    const tdb_window *memory; /* where all of it will lie, or NULL; its strides are planned */
    bool mostly_absent;       /* summarising all of it at once is far quicker than by tiles */
    tdb_stream *materialized; /* the stream that holds its values, if one was made */
    bool drains;              /* reads its inputs while it is prepared, and never after */

    int rereads;           /* how many more times than once it may read all of its input */
    bool has_halo;         /* reads a margin of its input around each tile */
    int tilewise;          /* how many of its first inputs it reads at just the box that is asked */
    struct tdb_sink *sink; /* see pass.h */

    /* Set by the plan. */
    bool shared;           /* is in some tdb_sharing */
    int round;             /* sinks on the longest way down from it */
    tdb_stream *last_sink; /* that was found to read its tiles */
    uint64_t visited;
    bool lasts; /* until the plan closes, since something outside the plan reads it */
    bool released;
    size_t place, last_use; /* in the order of preparing: its own, and its last user's */

    int count;
    tdb_stream **inputs;
    int64_t weight;     /* cells read below for each cell here */
    int64_t fanout;     /* streams that one read runs */
    int64_t cell_bytes; /* scratch memory of a read: this for each cell, */
    int64_t own_bytes;  /* and this once */
};

#define TDB_UNTIL_CLOSED SIZE_MAX /* as a last use */

static inline tdb_footprint tdb_stream_footprint(const tdb_stream *stream)
{
    return stream->class->footprint ? stream->class->footprint(stream) : (tdb_footprint){0};
}

/* Whether it is a tdb_entry_stream. */
static inline bool tdb_stream_is_sparse(const tdb_stream *stream)
{
    return !stream->class->read;
}

struct tdb_plan {
    tdb_txn *txn;
    tdb_job *job;
    bool holds_pages, is_remote;
    int64_t tile_cells, most_cells; /* what tiles aim at, and may reach to follow chunks */
    tdb_arena arena;
    tdb_table copies;               /* its own nodes, by what they compute */
    tdb_table known;                /* streams by node and region */
    TDB_LIST(tdb_stream *) streams; /* inputs before their users */
    struct tdb_original *originals; /* the nodes that it copied, latest first */
    uint64_t walks;
    struct tdb_plan_context {
        int nesting;    /* of the node being planned; 0 outside */
        bool consumed;  /* by a costly step above it */
        double rereads; /* how often the overlapping views above it read each cell */
    } above;
    bool is_slice;       /* of one dense tensor, which leaves nothing to share or rewrite */
    bool densifies;      /* some sparse operand */
    bool reads_in_order; /* for the sake of an outside source, which may not seek well */
};

/* plan.c. Close a plan whether or not opening it succeeded. */
tdb_status tdb_plan_open(tdb_plan *plan, tdb_expr *root);
void tdb_plan_close(tdb_plan *plan);

/* An open plan holds the file's pages, unless it is paused. tdb_plan_pause() returns `status`. */
tdb_status tdb_plan_pause(tdb_plan *plan, tdb_status status);
tdb_status tdb_plan_resume(tdb_plan *plan);

/* The stream for `region` of `node`, or for all of it if that is NULL. */
tdb_status tdb_plan_stream(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                           tdb_stream **stream);

/* The same for all of a node that is the plan's only one, and that the caller keeps. */
tdb_status tdb_plan_only(tdb_plan *plan, tdb_expr *node, tdb_stream **stream);

/* schedule.c. Each ends planning. The first only settles what would run when; the second does that,
 * and runs what the streams must do before they are read. */
tdb_status tdb_plan_schedule(tdb_plan *plan);
tdb_status tdb_plan_prepare(tdb_plan *plan);

/* One for each kind of node. The region is not empty. */
typedef tdb_status tdb_planner(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_stream **stream);
tdb_planner tdb_plan_constant, tdb_plan_array, tdb_plan_stored, tdb_plan_source, tdb_plan_position,
    tdb_plan_view, tdb_plan_reshape, tdb_plan_concat, tdb_plan_reduce, tdb_plan_elementwise;

/* What makes a TDB_NODE_OPERATOR node run. A node that has a fill value needs `plan_sparse`, and
 * any other needs `plan`; each layout is converted to the other for whoever asks. */
struct tdb_entry_stream;
typedef struct tdb_operator {
    const char *name;
    tdb_planner *plan;
    tdb_status (*plan_sparse)(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                              struct tdb_entry_stream **stream);
    void (*describe)(const tdb_expr *node, tdb_text *out); /* for explain; may be NULL */
    bool keeps_places; /* each result stands where a cell of its first operand did, as in a scan */
} tdb_operator;

/* stream.c */

/* A zeroed stream of `bytes` bytes, with the node's dtype and no chunking, whose costs are those of
 * holding all its inputs at once. Make it after its inputs. NULL if memory ran out. */
void *tdb_stream_create(tdb_plan *plan, const tdb_stream_class *class, size_t bytes,
                        const tdb_expr *node, const int64_t *shape, int count,
                        tdb_stream *const *inputs);

/* Free what it holds, unless that has been done. */
void tdb_stream_release(tdb_stream *stream);

tdb_status tdb_stream_read(const tdb_stream *stream, const tdb_box *box, const tdb_window *out);

/* The box in row-major order: in scratch memory, or where it already lies, so not to be changed. */
tdb_status tdb_stream_fetch(const tdb_stream *stream, const tdb_box *box, char **values);
tdb_status tdb_stream_summarize(const tdb_stream *stream, const tdb_box *box, tdb_summary *summary,
                                tdb_knowledge *known);

/* Read a box of any size, tile by tile on all threads; NULL is all of the stream. */
tdb_status tdb_stream_evaluate(const tdb_stream *stream, const tdb_box *box, const tdb_window *out);

/* TDB_ELIMIT, with the size that such a dense result would have. */
tdb_status tdb_refuse_dense(tdb_dtype dtype, int rank, const int64_t *shape);

int64_t tdb_stream_bytes(const tdb_stream *stream);

/* The scratch memory of reading `cells` cells into scratch, and the bytes that all reads move. */
int64_t tdb_stream_memory(const tdb_stream *stream, int64_t cells);
int64_t tdb_stream_work(const tdb_stream *stream, int64_t cells);

/* sharing.c */

/* The streams that would be computed more than once if some streams were read at one box. */
typedef struct tdb_shared {
    const tdb_stream *stream;
    struct tdb_shared *next;
} tdb_shared;

typedef struct tdb_sharing {
    tdb_shared *first;
    int64_t cell_bytes; /* of them all */
} tdb_sharing;

tdb_status tdb_sharing_find(int count, tdb_stream *const *streams, tdb_sharing *sharing);

/* Call `use`, during which this thread computes each of them at `box` once. Takes scratch. */
tdb_status tdb_with_shared_tiles(const tdb_sharing *sharing, const tdb_box *box,
                                 tdb_status (*use)(void *context, const tdb_box *box),
                                 void *context);

/* Within that call, the box in row-major order; otherwise NULL. */
tdb_status tdb_shared_tile(const tdb_stream *stream, const tdb_box *box, char **values);

/* tiling.c */

/* Set one axis from the chunking (size, phase) of a space whose positions start, start + step, ...
 * are this axis's `count` positions. */
void tdb_chunking_set(tdb_chunking *chunking, int axis, int64_t size, int64_t phase, int64_t start,
                      int64_t step, int64_t count);

/* The cells of `shape` in a box of `size`. */
int64_t tdb_tile_cells(int rank, const int64_t *shape, const int64_t *size);

/* Widen `chunking` so that it suits each input as well, on the axes in `axes`. An input that would
 * make it too large is read a few times over if that is cheap, and else materialized. */
tdb_status tdb_chunking_merge(tdb_plan *plan, tdb_chunking *chunking, int rank,
                              const int64_t *shape, tdb_axes axes, int count, tdb_stream **inputs);

/* Multiply `size` along `axes`, last axis first, until it holds about `cells`. */
void tdb_tile_grow(int rank, const int64_t *shape, tdb_axes axes, int64_t cells, int64_t *size);

/* The size of the tiles that a stream is best read in. */
void tdb_stream_tile(const tdb_stream *stream, int64_t *size);

/* A box of a stream, cut into tiles along its chunking. It must not be moved once initialised. */
typedef struct tdb_tiling {
    tdb_region region;
    int64_t size[TDB_MAX_RANK], origin[TDB_MAX_RANK];
    tdb_grid grid;
} tdb_tiling;

void tdb_tiling_init(tdb_tiling *tiling, const tdb_box *box, const int64_t *size,
                     const int64_t *phase);

/* The tiles that a box of a stream is best read in; NULL is all of it. */
void tdb_stream_tiling(const tdb_stream *stream, const tdb_box *box, tdb_tiling *tiling);

/* Tile `index` in the stream's coordinates; `part`, unless NULL, gets its part of `whole`. */
void tdb_tiling_tile(const tdb_tiling *tiling, int64_t index, tdb_box *tile,
                     const tdb_window *whole, tdb_window *part);

/* dense/leaves.c: the cells of its tensor that a stream from tdb_plan_stored() reads; NULL for any
 * other stream. */
const tdb_region *tdb_stored_region(const tdb_stream *stream);

/* dense/view.c: the region of its operand behind a region of a view. Returns whether the view does
 * nothing but select that. */
bool tdb_view_operand_region(const tdb_expr *view, const tdb_region *region, tdb_region *inner);

/* dense/reshape.c: runs of the operand's axes and of the result's that hold the same cells. */
typedef struct tdb_axis_groups {
    int count;
    struct tdb_axis_group {
        int from, from_end, to, to_end;
    } items[TDB_MAX_RANK];
} tdb_axis_groups;

/* False if a group would have 2^128 cells or more. */
bool tdb_axis_groups_find(int from_rank, const int64_t *from, int to_rank, const int64_t *to,
                          tdb_axis_groups *groups);

/* dense/concat.c: the parts behind a region, in its order; all zero starts a walk. Returns the next
 * part and sets its region, or returns -1. */
typedef struct tdb_concat_walk {
    int part;
    int64_t offset; /* of that part along the axis */
    int64_t done;   /* positions of the region so far */
} tdb_concat_walk;

int tdb_concat_next(const tdb_expr *node, const tdb_region *region, tdb_concat_walk *walk,
                    tdb_region *inner);

/* dense/materialize.c: replace *stream with one that holds all its values, unless it does already;
 * and the same, cut down to a region. */
tdb_status tdb_materialize(tdb_stream **stream);
tdb_status tdb_materialize_part(const tdb_region *region, tdb_stream **stream);

/* elementwise/dense.c: whether a stream does nothing but multiply two of real floats, and which. */
bool tdb_find_factors(const tdb_stream *stream, const tdb_stream *factors[2]);

/* elementwise/shortcut.c: wrap an element-wise stream in one that answers from its operand's
 * summaries. */
bool tdb_has_shortcut(const tdb_expr *node);
tdb_status tdb_add_shortcut(tdb_expr *node, const tdb_region *region, tdb_stream **stream);
