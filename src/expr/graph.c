/* The life of nodes. */
#include <assert.h>

#include "expr/groups.h"
#include "expr/text.h"

typedef struct tdb_graph {
    tdb_expr *nodes;
    TDB_LIST(tdb_expr *) held; /* the graph's own references, in order of building */
    uint64_t walks;
    const tdb_engine *engine;
    tdb_table interned;
} tdb_graph;

static tdb_expr out_of_memory = {TDB_NODE_ERROR, .extra = "out of memory", .status = TDB_ENOMEM};
static tdb_expr null_operand = {TDB_NODE_ERROR, .extra = "an expression or transaction is NULL",
                                .status = TDB_EMISUSE};

tdb_status tdb_graph_create(tdb_txn *txn, const tdb_engine *engine)
{
    if (!(txn->graph = tdb_alloc_zero(sizeof *txn->graph)))
        return TDB_ENOMEM;
    txn->graph->engine = engine;
    return TDB_OK;
}

const tdb_engine *tdb_engine_of(const tdb_txn *txn)
{
    return txn->graph->engine;
}

uint64_t tdb_walk_begin(tdb_txn *txn)
{
    return ++txn->graph->walks;
}

static bool same_bytes(const void *item, const void *key)
{
    return !tdb_bytes_compare(*(const tdb_bytes *)item, *(const tdb_bytes *)key);
}

void *tdb_intern(tdb_txn *txn, const void *data, size_t size)
{
    tdb_bytes wanted = {data, size};
    const uint64_t hash = tdb_hash(data, size, 0);
    tdb_bytes *kept = tdb_table_find(&txn->graph->interned, hash, same_bytes, &wanted);
    if (!kept && (!(wanted.data = tdb_arena_copy(&txn->arena, data, size)) ||
                  !(kept = tdb_arena_copy(&txn->arena, &wanted, sizeof wanted)) ||
                  !tdb_table_add(&txn->graph->interned, hash, kept)))
        return NULL;
    return (void *)kept->data;
}

static void destroy(tdb_expr *node)
{
    if (node->kind == TDB_NODE_STORED)
        tdb_tensor_release(node->tensor);
    if (node->kind == TDB_NODE_ARRAY)
        tdb_spill_free(&node->array.owned);
    if (node->kind == TDB_NODE_ENTRIES)
        tdb_sorter_free(node->sorter);
    if (node->kind == TDB_NODE_SOURCE && node->source.calls.close)
        node->source.calls.close(node->source.calls.context);
    tdb_dictionary_release(node->words);
    tdb_free(node);
}

void tdb_graph_destroy(tdb_txn *txn)
{
    if (!txn->graph)
        return;
    for (tdb_expr *node = txn->graph->nodes, *next; node; node = next) {
        next = node->next;
        destroy(node);
    }
    tdb_free(txn->graph->held.items);
    tdb_table_free(&txn->graph->interned);
    tdb_free(txn->graph);
}

tdb_expr *tdb_retain(tdb_expr *x)
{
    if (x && x->txn)
        x->references++;
    return x;
}

void tdb_release(tdb_expr *x)
{
    if (!x || !x->txn || --x->references)
        return;
    for (int i = 0; i < x->count; i++)
        tdb_release(x->operands[i]);
    tdb_release(x->fill);
    tdb_labels_release(x);
    *(x->previous ? &x->previous->next : &x->txn->graph->nodes) = x->next;
    if (x->next)
        x->next->previous = x->previous;
    destroy(x);
}

size_t tdb_mark(const tdb_txn *txn)
{
    return txn->graph->held.count;
}

void tdb_rewind(tdb_txn *txn, size_t mark)
{
    while (txn->graph->held.count > mark)
        tdb_release(txn->graph->held.items[--txn->graph->held.count]);
}

tdb_expr *tdb_keep(tdb_expr *x)
{
    return !x->txn ? x : TDB_LIST_PUSH(&x->txn->graph->held, x) ? tdb_retain(x) : &out_of_memory;
}

static tdb_expr *allocate(const tdb_expr *model, size_t extra)
{
    tdb_graph *graph = model->txn->graph;
    size_t rank = (size_t)model->rank, count = (size_t)model->count;
    size_t size = sizeof *model + rank * (sizeof(int64_t) + sizeof(char *) + sizeof(tdb_labels)) +
                  count * sizeof(tdb_expr *);
    tdb_expr *node = TDB_LIST_RESERVE(&graph->held, 1) ? tdb_alloc(size + extra) : NULL;
    if (!node)
        return &out_of_memory;
    *node = *model;
    node->shape = (int64_t *)(node + 1);
    node->dims = (const char **)(node->shape + rank);
    node->labels = (tdb_labels *)(node->dims + rank);
    node->operands = (tdb_expr **)(node->labels + rank);
    node->origin = node->kind == TDB_NODE_STORED ? node : NULL;
    node->elapsed_unit = 0;
    node->extra = node->operands + count;
    node->extra_size = extra;
    for (size_t axis = 0; axis < rank; axis++) {
        node->shape[axis] = model->shape[axis];
        node->dims[axis] = NULL;
        node->labels[axis] = (tdb_labels){0};
    }
    for (size_t i = 0; i < count; i++)
        node->operands[i] = tdb_retain(model->operands[i]);
    tdb_retain(node->fill);
    node->words = node->dtype == TDB_STR ? tdb_dictionary_retain(node->words) : NULL;
    if (node->kind == TDB_NODE_STORED)
        tdb_tensor_retain(node->tensor);
    node->born = model->txn->clock;
    node->visited = 0;
    node->copy = NULL;
    node->references = 1;
    node->previous = NULL;
    if ((node->next = graph->nodes))
        node->next->previous = node;
    graph->nodes = graph->held.items[graph->held.count++] = node;
    return node;
}

tdb_expr *tdb_expr_error(tdb_txn *txn, tdb_status status)
{
    if (!txn)
        return &null_operand;
    size_t size = strlen(tdb_errmsg()) + 1;
    tdb_expr *node = allocate(
        &(tdb_expr){TDB_NODE_ERROR, txn, .status = status, .detail = tdb_errdetail()}, size);
    if (node->txn)
        memcpy(node->extra, tdb_errmsg(), size);
    return node;
}

tdb_expr *tdb_failure_of(tdb_expr *failed)
{
    return failed ? failed : &null_operand;
}

void tdb_node_inherit(tdb_expr *node)
{
    node->follows_writes = node->kind == TDB_NODE_STORED && !tdb_tensor_is_fixed(node->tensor);
    node->varies = node->follows_writes || node->foreign;
    for (int i = 0; i < node->count + !!node->fill; i++) {
        const tdb_expr *part = i < node->count ? node->operands[i] : node->fill;
        node->follows_writes |= part->follows_writes;
        node->varies |= part->varies;
        node->planned |= part->planned;
    }
    node->depth = tdb_depth_of(node);
}

int tdb_depth_of(const tdb_expr *node)
{
    const int step = tdb_is_elementwise(node) ? 1 : TDB_STRUCTURAL_DEPTH;
    int depth = 0;
    for (int i = 0; i < node->count; i++)
        depth = (int)tdb_max(depth, node->operands[i]->depth + step);
    return depth;
}

/* Well before the limit, since only some steps of a loop may be small. Plans remember a sparse
 * result only if they make it dense, so a loop of those may compute its whole chain at each
 * evaluation, which must stay short. */
static bool is_long_chain(const tdb_expr *x)
{
    enum { LONGEST_SPARSE = 128 };
    return !x->planned && x->depth > (x->fill ? LONGEST_SPARSE : TDB_MAX_DEPTH / 2);
}

tdb_expr *tdb_node(const tdb_expr *model, size_t extra)
{
    for (int i = 0; i < model->count; i++) {
        TDB_PASS(model->operands[i]);
        if (model->operands[i]->txn != model->txn)
            return TDB_REFUSE(model->txn, TDB_EMISUSE,
                              "the operands belong to different transactions");
        if (model->operands[i]->kind == TDB_NODE_GROUPS)
            return tdb_expr_error(model->txn, tdb_refuse_groups(model->operands[i]));
        if (is_long_chain(model->operands[i]))
            TDB_BUILD(model->txn, tdb_cut_chain(model->operands[i]));
    }
    if (!model->txn)
        return &null_operand;
    if (tdb_depth_of(model) > TDB_MAX_DEPTH)
        return TDB_REFUSE(
            model->txn, TDB_ELIMIT,
            "the expression is nested too deeply; store or compute a part of it first");
    TDB_BUILD(model->txn, tdb_shape_check(model->rank, model->shape));
    tdb_expr laid_out = *model;
    TDB_BUILD(model->txn, tdb_text_admit(&laid_out));
    tdb_lay_out(&laid_out);
    if (laid_out.fill)
        TDB_PASS(laid_out.fill);
    tdb_node_inherit(&laid_out);
    return allocate(&laid_out, extra);
}

tdb_expr *tdb_node_copy(const tdb_expr *x)
{
    /* A leaf may own what it points to. One without entries is only its fill. */
    assert(x->count || (x->kind == TDB_NODE_ENTRIES && !x->sorter));
    tdb_expr *copy = allocate(x, x->extra_size);
    TDB_PASS(copy);
    memcpy(copy->extra, x->extra, x->extra_size);
    tdb_inherit_labels(copy, x, 0);
    tdb_inherit_origin(copy, x);
    if (x->kind == TDB_NODE_VIEW)
        copy->map = copy->extra;
    if (x->kind == TDB_NODE_REQUIRE)
        copy->complaint = copy->extra;
    return copy;
}

tdb_expr *tdb_operator_node(const struct tdb_operator *runner, tdb_expr model,
                            const void *parameters, size_t size)
{
    model.kind = TDB_NODE_OPERATOR;
    model.txn = tdb_expr_txn(model.operands[0]);
    model.operator= runner;
    tdb_expr *node = tdb_node(&model, size);
    if (size && !tdb_failed(node))
        memcpy(node->extra, parameters, size);
    return node;
}

const tdb_expr *tdb_view_base(const tdb_expr *x)
{
    while (tdb_is_view(x))
        x = x->operands[0];
    return x;
}

static bool visit(tdb_expr *x, tdb_node_test *test, const void *context)
{
    if (x->visited == x->txn->graph->walks)
        return false;
    x->visited = x->txn->graph->walks;
    for (int i = 0; i < x->count; i++)
        if (visit(x->operands[i], test, context))
            return true;
    return (x->fill && visit(x->fill, test, context)) || test(x, context);
}

bool tdb_any_node(tdb_expr *x, tdb_node_test *test, const void *context)
{
    tdb_walk_begin(x->txn);
    return visit(x, test, context);
}

tdb_status tdb_expr_status(const tdb_expr *x)
{
    x = x ? x : &null_operand;
    return x->kind == TDB_NODE_ERROR
               ? tdb_detailed(x->detail, tdb_fail(x->status, "%s", (const char *)x->extra))
               : TDB_OK;
}

tdb_txn *tdb_expr_txn(const tdb_expr *x)
{
    return x ? x->txn : NULL;
}

tdb_dtype tdb_expr_dtype(const tdb_expr *x)
{
    return x ? x->dtype : TDB_AUTO;
}

int tdb_expr_rank(const tdb_expr *x)
{
    return x ? x->rank : 0;
}

const int64_t *tdb_expr_shape(const tdb_expr *x)
{
    return x ? x->shape : NULL;
}

bool tdb_expr_sparse(const tdb_expr *x)
{
    return x && x->fill;
}

const char *tdb_expr_dim(const tdb_expr *x, int axis)
{
    return x && axis >= -x->rank && axis < x->rank ? x->dims[axis < 0 ? axis + x->rank : axis]
                                                   : NULL;
}
