#include "exec/elementwise/program.h"

enum { STRIP = 1024, MOST_DEPTH = 24, MOST_VALUES = TDB_MOST_INPUTS + TDB_MOST_STEPS };

/* A slot is an input, or from TDB_MOST_INPUTS on, the result of a step. */
struct tdb_step {
    const tdb_expr *node;
    tdb_map_kernel *kernel;
    int operands[3];
    int last_use, place; /* the step that reads it last, and its register */
};

typedef struct compiler {
    bool (*fuses)(const tdb_expr *);
    int rank, promised; /* steps that are begun or done */
    tdb_expr *inputs[TDB_MOST_INPUTS];
    bool single[TDB_MOST_INPUTS];
    struct tdb_step steps[TDB_MOST_STEPS];
    tdb_program program;
} compiler;

static int add_input(compiler *c, tdb_expr *node)
{
    if (node->kind == TDB_NODE_VIEW && node->operands[0]->rank == 0)
        node = node->operands[0];
    for (int i = 0; i < c->program.input_count; i++)
        if (c->inputs[i] == node)
            return i;
    c->inputs[c->program.input_count] = node;
    c->single[c->program.input_count] = node->rank < c->rank;
    return c->program.input_count++;
}

static int compile(compiler *c, tdb_expr *node, int depth)
{
    for (int i = 0; i < c->program.step_count; i++)
        if (c->steps[i].node == node)
            return TDB_MOST_INPUTS + i;
    if (tdb_dtype_size(node->dtype) > c->program.widest)
        c->program.widest = tdb_dtype_size(node->dtype);
    if (depth && (!tdb_is_elementwise(node) || node->rank < c->rank || depth > MOST_DEPTH ||
                  c->promised == TDB_MOST_STEPS || !c->fuses(node)))
        return add_input(c, node);

    c->promised++;
    struct tdb_step step = {node};
    for (int i = 0; i < node->count; i++)
        step.operands[i] = compile(c, node->operands[i], depth + 1);
    for (int i = 0; i < node->count; i++)
        if (step.operands[i] >= TDB_MOST_INPUTS)
            c->steps[step.operands[i] - TDB_MOST_INPUTS].last_use = c->program.step_count;
    if (node->kind == TDB_NODE_OP)
        step.kernel = tdb_op_kernel(node->op, node->operands[0]->dtype);
    else if (node->kind == TDB_NODE_CAST)
        step.kernel = tdb_cast_kernel(node->dtype, node->operands[0]->dtype);
    c->steps[c->program.step_count] = step;
    return TDB_MOST_INPUTS + c->program.step_count++;
}

/* A register is free again after its last reader, so long programs stay in L1 too. */
static void assign_registers(compiler *c)
{
    int busy_until[TDB_MOST_STEPS];
    for (int i = 0; i + 1 < c->program.step_count; i++) {
        int place = 0;
        while (place < c->program.register_count && busy_until[place] >= i)
            place++;
        c->program.register_count += place == c->program.register_count;
        busy_until[place] = c->steps[i].last_use;
        c->steps[i].place = place;
    }
}

static void find_drivers(const compiler *c, bool *drives)
{
    drives[TDB_MOST_INPUTS + c->program.step_count - 1] = true;
    for (int i = c->program.step_count; i--;)
        for (int k = 0; drives[TDB_MOST_INPUTS + i] && k < c->steps[i].node->count; k++)
            drives[c->steps[i].operands[k]] |= c->steps[i].node->drivers >> k & 1;
}

tdb_status tdb_program_compile(tdb_expr *root, bool (*fuses)(const tdb_expr *), tdb_arena *arena,
                               tdb_program *program)
{
    compiler c;
    c.fuses = fuses;
    c.rank = root->rank;
    c.promised = 0;
    c.program = (tdb_program){0};
    compile(&c, root, 0);
    assign_registers(&c);
    bool drives[MOST_VALUES] = {0};
    find_drivers(&c, drives);
    *program = c.program;
    program->drives = tdb_arena_copy(arena, drives, (size_t)program->input_count * sizeof *drives);
    program->inputs =
        tdb_arena_copy(arena, c.inputs, (size_t)program->input_count * sizeof(tdb_expr *));
    program->single =
        tdb_arena_copy(arena, c.single, (size_t)program->input_count * sizeof *c.single);
    program->steps = tdb_arena_copy(arena, c.steps, (size_t)program->step_count * sizeof *c.steps);
    return program->inputs && program->drives && program->single && program->steps ? TDB_OK
                                                                                   : TDB_ENOMEM;
}

/* Where a zero of `operand` has made NaN, put the zero back. */
static void restore_zeros(tdb_dtype dtype, size_t count, const char *operand, char *out)
{
    const size_t size = tdb_dtype_size(dtype);
    uint8_t nan[STRIP], nonzero[STRIP];
    tdb_op_kernel(TDB_OP_isnan, dtype)(count, nan, out, NULL);
    if (!memchr(nan, true, count))
        return;
    tdb_cast_kernel(TDB_BOOL, dtype)(count, nonzero, operand, NULL);
    for (size_t i = 0; i < count; i++)
        if (nan[i] && !nonzero[i])
            memcpy(out + i * size, operand + i * size, size);
}

static tdb_status run_step(const struct tdb_step *step, size_t count, char *const *slots, char *out)
{
    const tdb_expr *node = step->node;
    const char *x = slots[step->operands[0]], *y = slots[step->operands[1]],
               *z = slots[step->operands[2]];
    if (step->kernel) {
        step->kernel(count, out, x, y);
        for (int i = 0; node->zeros_win >> i && tdb_is_inexact(node->dtype); i++)
            if (node->zeros_win >> i & 1)
                restore_zeros(node->dtype, count, i ? y : x, out);
    } else if (node->kind == TDB_NODE_WHERE) {
        tdb_where_kernel_for(node->dtype)(count, out, (const uint8_t *)x, y, z);
    } else if (node->kind == TDB_NODE_FUNCTION) {
        node->function.apply(node->function.context, count, out, x, node->count > 1 ? y : NULL);
    } else {
        const char *unmet = memchr(y, false, count);
        tdb_dtype culprit = node->operands[2]->dtype;
        if (unmet)
            return tdb_complain(node->complaint, culprit,
                                z + (size_t)(unmet - y) * tdb_dtype_size(culprit));
        memcpy(out, x, count * tdb_dtype_size(node->dtype));
    }
    return TDB_OK;
}

/* A feed as it is read. */
typedef struct reader {
    tdb_feed feed;
    size_t size;        /* of an element */
    size_t at, given;   /* elements so far of the period, and of the value at `next` */
    char *next, *strip; /* the latter has room for held values to be written out */
    const char *whole;  /* the one value that fills all of the strip, if any */
} reader;

static void write_out(reader *r, size_t length)
{
    const size_t hold = r->feed.hold, size = r->size;
    const size_t head = r->given ? hold - r->given : 0, rows = (length - head) / hold;
    if (head) {
        tdb_fill_flat(head, size, r->strip, r->next);
        r->next += size;
    }
    tdb_fill_rows(rows, hold, size, r->strip + head * size, r->next);
    r->next += rows * size;
    if ((r->given = length - head - rows * hold))
        tdb_fill_flat(r->given, size, r->strip + (length - r->given) * size, r->next);
    r->whole = NULL;
}

/* The next `length` elements, which end within the period. `room` is the length of a strip. */
static char *take(reader *r, size_t length, size_t room)
{
    char *elements = r->strip;
    if (r->feed.hold == 1) {
        elements = r->feed.values + r->at * r->size;
    } else if (r->given + length > r->feed.hold) {
        write_out(r, length);
    } else {
        if (r->whole != r->next)
            tdb_fill_flat(room, r->size, r->strip, r->whole = r->next);
        if ((r->given += length) == r->feed.hold) {
            r->given = 0;
            r->next += r->size;
        }
    }
    if ((r->at += length) == r->feed.period) {
        r->at = 0;
        r->next = r->feed.values;
    }
    return elements;
}

tdb_status tdb_program_run(const tdb_program *program, size_t count, const tdb_feed *feeds,
                           char *out)
{
    /* The odd spacing keeps registers out of each other's cache sets. */
    const size_t strip = count < STRIP ? count : STRIP,
                 spacing = (strip * program->widest + 127) / 64 * 64;
    char *slots[MOST_VALUES], *registers = tdb_scratch(spacing * (size_t)program->register_count);
    reader *readers = tdb_scratch((size_t)program->input_count * sizeof *readers);
    if (!registers || !readers)
        return TDB_ENOMEM;
    for (int i = 0; i < program->input_count; i++) {
        readers[i] =
            (reader){feeds[i], tdb_dtype_size(program->inputs[i]->dtype), .next = feeds[i].values};
        if (feeds[i].hold > 1 && !(readers[i].strip = tdb_scratch(strip * readers[i].size)))
            return TDB_ENOMEM;
    }
    const struct tdb_step *last = program->steps + program->step_count - 1;
    for (size_t done = 0, length; done < count; done += length) {
        length = tdb_min_size(count - done, strip);
        for (int i = 0; i < program->input_count; i++)
            length = tdb_min_size(length, feeds[i].period - readers[i].at);
        for (int i = 0; i < program->input_count; i++)
            slots[i] = take(&readers[i], length, strip);
        char **result = slots + TDB_MOST_INPUTS;
        for (const struct tdb_step *step = program->steps; step < last; step++, result++)
            TDB_TRY(
                run_step(step, length, slots, *result = registers + spacing * (size_t)step->place));
        TDB_TRY(run_step(last, length, slots, out + done * tdb_dtype_size(last->node->dtype)));
    }
    return TDB_OK;
}
