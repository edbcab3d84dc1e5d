/* tensordb: dense and sparse tensors in one file, under transactions, with lazy expressions.
 *
 * These rules hold for every entry unless it says otherwise.
 *
 * Errors     A call that fails returns a tdb_status and changes nothing; tdb_errmsg() has the
 *            cause. A handle that it was to give is NULL, and other results are unspecified. A
 *            large write that fails midway leaves a transaction that can only be aborted, which
 *            tdb_txn_status() tells. The library never prints, exits or aborts.
 * Ownership  Arguments are copied or read before the call returns, and may be NULL only where that
 *            is stated or their count is 0. Nothing that the library gives is for free().
 * Threads    A tdb_db may be shared. A tdb_txn, with all that belongs to it, has one user at a time
 *            and may move between threads. A call that takes no handle is safe on any thread. After
 *            fork() the child leaves every handle alone and opens the store again.
 * Callbacks  run during the call that is given them, on its thread, and must not use its
 *            transaction. What they receive lasts until they return. One that returns false stops
 *            that call with TDB_ECANCELED.
 * Builders   A function that returns tdb_expr * reads no data and never returns NULL. A failure is
 *            carried inside the result, through any builder that is given it, to the call that
 *            evaluates, and does the transaction no harm. Operands must share one transaction and
 *            stay usable. Expressions belong to that transaction and go when it ends.
 * Values     Text is UTF-8. A negative axis or index counts from the end, as in NumPy.
 * Stability  Later releases keep every function, enum value and struct layout, and may add
 *            functions and enum values. New fields take the place of `reserved`, which must be zero
 *            as any initialiser leaves it, or go at the end of a struct that the library owns.
 */
#ifndef TENSORDB_H
#define TENSORDB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TDB_API __attribute__((visibility("default")))
#define TDB_NODISCARD __attribute__((warn_unused_result))
#define TDB_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define TDB_VERSION "0.2.0"
#define TDB_MAX_RANK 32
#define TDB_MAX_NAME 255 /* bytes in the name of a tensor, a dimension or a snapshot */

typedef struct tdb_db tdb_db;
typedef struct tdb_txn tdb_txn;
typedef struct tdb_expr tdb_expr;
typedef struct tdb_handle tdb_handle;
typedef struct tdb_cursor tdb_cursor;
typedef struct tdb_loader tdb_loader;
typedef struct tdb_scope tdb_scope;
typedef struct tdb_dataset tdb_dataset;
typedef struct tdb_text_loader tdb_text_loader;

/* ---- Errors --------------------------------------------------------------------------------- */

typedef enum tdb_status {
    TDB_OK = 0,
    TDB_EINVAL = 1,     /* an argument has a value that makes no sense */
    TDB_ENOTFOUND = 2,  /* no such file, tensor, attribute, snapshot or function */
    TDB_EEXIST = 3,     /* the name is taken */
    TDB_ESHAPE = 4,     /* shapes or axes do not fit together */
    TDB_ETYPE = 5,      /* the operation is not defined for this dtype or kind of argument */
    TDB_EINDEX = 6,     /* an index is out of range */
    TDB_ERANGE = 7,     /* a value does not fit the dtype that must hold it */
    TDB_ESYNTAX = 8,    /* text is not in the language */
    TDB_EASSERT = 9,    /* an assert statement failed */
    TDB_ESTALE = 10,    /* an operand was written after the expression was built, or is gone */
    TDB_EREADONLY = 11, /* a write to a read-only store or transaction */
    TDB_EMISUSE = 12,   /* a handle was used against the rules above */
    TDB_EBUSY = 13,     /* another user holds the store */
    TDB_ECANCELED = 14, /* a callback asked to stop */
    TDB_ELIMIT = 15,    /* past a documented limit */
    TDB_EFORMAT = 16,   /* a file is not what it should be */
    TDB_ECORRUPT = 17,  /* the store is damaged */
    TDB_ENOMEM = 18,    /* no memory */
    TDB_EFULL = 19,     /* no space on the disk */
    TDB_EIO = 20        /* any other failure of the system */
} tdb_status;

/* The cause of the calling thread's latest failure; valid until its next call into the library. */
TDB_API const char *tdb_errmsg(void);

/* What a program may want to know of a failure beyond its status. Messages are only for people. */
typedef enum tdb_detail {
    TDB_DETAIL_NONE = 0,
    TDB_DETAIL_NO_TENSOR = 1,   /* none has that name, or one like it */
    TDB_DETAIL_NO_SNAPSHOT = 2, /* likewise */
    TDB_DETAIL_MISSPELLED = 3,  /* the message offers a name like the one that was not found */
    TDB_DETAIL_NO_FUNCTION = 4, /* none of that name can be called here */
    TDB_DETAIL_NO_OPERATOR = 5, /* text goes on after a whole statement */
    TDB_DETAIL_BAD_AXIS = 6,    /* an axis number is out of range */
    TDB_DETAIL_IS_TEXT = 7,     /* text stands where only numbers can */

    /* The option of an import or export that would settle it. */
    TDB_DETAIL_NEEDS_FORMAT = 8,
    TDB_DETAIL_NEEDS_NAME = 9,
    TDB_DETAIL_NEEDS_ONLY = 10, /* or a prefix */
    TDB_DETAIL_NEEDS_DTYPE = 11,
    TDB_DETAIL_NEEDS_RAW = 12,
    TDB_DETAIL_NEEDS_HEADER = 13,
    TDB_DETAIL_NEEDS_DELIMITER = 14, /* or a header */
    TDB_DETAIL_NEEDS_DECIMAL = 15,
    TDB_DETAIL_NEEDS_COMMA = 16, /* as either the delimiter or the decimal mark */
    TDB_DETAIL_NEEDS_NAMES = 17, /* of the arrays to take, in `only` */
    TDB_DETAIL_NEEDS_SAMPLE = 18,

    /* The way to write a dataset that would settle it. */
    TDB_DETAIL_NEEDS_MODE = 19, /* any but adding */
    TDB_DETAIL_NEEDS_GROUP = 20,
    TDB_DETAIL_NEEDS_APPEND = 21,
    TDB_DETAIL_NEEDS_UPDATE = 22,
    TDB_DETAIL_NEEDS_JOIN = 23,
    TDB_DETAIL_NEEDS_ALONG = 24, /* the vector that the message names */

    TDB_DETAIL_OTHER_UNITS = 25 /* of times that meet, and cannot be converted for that */
} tdb_detail;

/* The detail of the failure that tdb_errmsg() describes. */
TDB_API tdb_detail tdb_errdetail(void);

/* For a callback that fails: set what tdb_errmsg() will say, with no detail; return `status`. */
TDB_API TDB_PRINTF(2) tdb_status tdb_fail(tdb_status status, const char *format, ...);

/* ---- The library ---------------------------------------------------------------------------- */

/* The TDB_VERSION of the library that is loaded, as a static string. */
TDB_API const char *tdb_version(void);

/* The instruction set in use, as a static string: "avx512", "avx2", "neon" or "portable". On x86-64
 * the environment variable TENSORDB_ISA can name a lesser one than the processor has. */
TDB_API const char *tdb_isa(void);

/* ---- Values --------------------------------------------------------------------------------- */

typedef enum tdb_dtype {
    TDB_AUTO = 0, /* where a dtype is optional: choose as NumPy would */
    TDB_BOOL = 1,
    TDB_INT8 = 2,
    TDB_INT16 = 3,
    TDB_INT32 = 4,
    TDB_INT64 = 5,
    TDB_UINT8 = 6,
    TDB_UINT16 = 7,
    TDB_UINT32 = 8,
    TDB_UINT64 = 9,
    TDB_FLOAT16 = 10,
    TDB_BFLOAT16 = 11,
    TDB_FLOAT32 = 12,
    TDB_FLOAT64 = 13,
    TDB_COMPLEX64 = 14,
    TDB_COMPLEX128 = 15,
    TDB_STR = 16 /* see "Expressions: text" */
} tdb_dtype;

/* NumPy's name (a static string) and the bytes of one element; NULL and 0 for no dtype. */
TDB_API const char *tdb_dtype_name(tdb_dtype dtype);
TDB_API size_t tdb_dtype_size(tdb_dtype dtype);

/* The inverse of tdb_dtype_name(). */
TDB_API TDB_NODISCARD tdb_status tdb_dtype_parse(const char *name, tdb_dtype *dtype);

/* Room for one element of any dtype. float16 and bfloat16 are their bits, in `u16`. */
typedef union tdb_scalar {
    unsigned char bytes[16];
    bool b;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32, c64[2];
    double f64, c128[2];
} tdb_scalar;

/* Elements in memory, in the machine's byte order, at any alignment. */
typedef struct tdb_array {
    const void *data;
    tdb_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* in bytes, of any sign; NULL for row-major order without gaps */
} tdb_array;

/* Receives text that ends in a NUL. */
typedef bool tdb_text_fn(void *context, const char *text);

/* ---- Stores --------------------------------------------------------------------------------- */

typedef struct tdb_progress {
    const char *stage;    /* "computing", "writing", "waiting for another writer", ... */
    uint64_t done, total; /* bytes of this stage; total is 0 when it is not known */
    bool waiting;         /* for another user of the store, which the `timeout` option limits */
} tdb_progress;

/* Called about 20 times a second during any long call on the store, on the thread of that call. */
typedef bool tdb_progress_fn(void *context, const tdb_progress *progress);

/* Zero is the default for every field. */
typedef struct tdb_options {
    bool create;    /* make the store if there is no file */
    bool read_only; /* refuse write transactions */
    int threads;    /* default: every core that the process may use */
    size_t memory;  /* bytes that one transaction may hold; default 256 MiB */
    /* Seconds that a writer waits for another: default for ever, negative never. Also those that a
     * server may be silent for: default 15. */
    double timeout;
    tdb_progress_fn *progress;
    void *progress_context; /* must outlive the handle and its transactions */
    uint64_t reserved[8];
} tdb_options;

/* Open the store at `path`, or a sealed one by its URL; `options` may be NULL. A store may be open
 * any number of times, in one process or many. The caller closes *db. On failure no file has been
 * made. */
TDB_API TDB_NODISCARD tdb_status tdb_open(const char *path, const tdb_options *options,
                                          tdb_db **db);

/* Give up the handle, which may be NULL and which no other thread may be passing to a call. Its
 * open transactions stay usable until they end. Leaves tdb_errmsg() alone. */
TDB_API void tdb_close(tdb_db *db);

/* As tdb_close(), but if tdb_open() made the store, nothing was committed, and nobody else has it
 * open, remove it again: for a program whose first transaction failed. */
TDB_API void tdb_close_unused(tdb_db *db);

/* A number that grows with each commit that changes the store. Cheap enough to poll. */
TDB_API TDB_NODISCARD tdb_status tdb_poll(tdb_db *db, uint64_t *version);

/* ---- Transactions --------------------------------------------------------------------------- */

typedef enum tdb_access {
    TDB_READ = 0,
    TDB_WRITE = 1,
    /* A reader that begins and ends without a system call. Until it ends, no space that others free
     * is used again, and no other transaction can take up its state. */
    TDB_READ_BRIEFLY = 2
} tdb_access;

/* A reader sees the store as it is now until it ends, and never waits. A writer waits for its turn
 * and reads its own writes; a second one on the same thread is TDB_EMISUSE, and one that runs out
 * of time TDB_EBUSY. The caller ends *txn with tdb_commit() or tdb_abort(). */
TDB_API TDB_NODISCARD tdb_status tdb_begin(tdb_db *db, tdb_access access, tdb_txn **txn);

/* The same, for a reader that sees the store as it was when `snapshot` was taken. */
TDB_API TDB_NODISCARD tdb_status tdb_begin_at(tdb_db *db, const char *snapshot, tdb_txn **txn);

/* One committed version of one store. It is plain data, and may be sent to another process. */
typedef struct tdb_state {
    uint64_t store, version;
} tdb_state;

/* What a reader sees, or a writer began from. */
TDB_API tdb_state tdb_txn_state(const tdb_txn *txn);

/* The bytes that it may hold: `memory` of tdb_options, or the default. */
TDB_API size_t tdb_txn_memory(const tdb_txn *txn);

/* A reader that sees `state`. A state lasts while it is the present one, has a snapshot, or is seen
 * by a transaction of any process. After that this is TDB_ESTALE. */
TDB_API TDB_NODISCARD tdb_status tdb_begin_in(tdb_db *db, tdb_state state, tdb_txn **txn);

/* Make every write durable and visible, all or none. Ends the transaction, even on failure. If the
 * disk fails the very last write, close every handle to the store and open it again. */
TDB_API TDB_NODISCARD tdb_status tdb_commit(tdb_txn *txn);

/* End the transaction, which may be NULL, and discard its writes. Leaves tdb_errmsg() alone. */
TDB_API void tdb_abort(tdb_txn *txn);

/* The version, as tdb_poll() counts them, that the transaction began from. */
TDB_API uint64_t tdb_txn_version(const tdb_txn *txn);

/* TDB_OK, or the failure after which the transaction can only be aborted. */
TDB_API tdb_status tdb_txn_status(const tdb_txn *txn);

/* ---- Snapshots ------------------------------------------------------------------------------ */

typedef struct tdb_snapshot {
    const char *name;
    uint64_t version;
    int64_t time; /* when it was taken, in seconds since 1970 UTC */
} tdb_snapshot;

typedef bool tdb_snapshot_fn(void *context, const tdb_snapshot *snapshot);

/* Name what the write transaction sees now, with its writes so far, or forget such a name. Neither
 * copies a block, and both take effect at commit. */
TDB_API TDB_NODISCARD tdb_status tdb_snapshot_create(tdb_txn *txn, const char *name);
TDB_API TDB_NODISCARD tdb_status tdb_snapshot_delete(tdb_txn *txn, const char *name);

/* Write whatever makes every tensor and attribute what it was in the snapshot. With the first, the
 * present state is lost at commit unless a snapshot names it. The second keeps it as the first free
 * one of "before-restore-1", "before-restore-2" and so on, and puts that name in `kept`. */
TDB_API TDB_NODISCARD tdb_status tdb_snapshot_restore(tdb_txn *txn, const char *name);
TDB_API TDB_NODISCARD tdb_status tdb_snapshot_restore_keeping(tdb_txn *txn, const char *name,
                                                              char kept[TDB_MAX_NAME + 1]);

/* Visit the snapshots in byte order of their names. */
TDB_API TDB_NODISCARD tdb_status tdb_snapshot_list(tdb_txn *txn, tdb_snapshot_fn *visit,
                                                   void *context);

/* ---- Maintenance ---------------------------------------------------------------------------- */

typedef struct tdb_db_info {
    int format;                 /* of the file */
    bool sealed;                /* see tdb_backup() */
    uint64_t version;           /* as tdb_poll() counts */
    uint64_t bytes, free_bytes; /* of the file, and of that, what waits to be used again */
    int readers;                /* open read transactions, in all processes */
    int oldest_reader;          /* the process that keeps the oldest version, or 0 */
    uint64_t oldest_reader_lag; /* versions since that one */
    uint64_t reserved[8];
} tdb_db_info;

TDB_API TDB_NODISCARD tdb_status tdb_describe_db(tdb_db *db, tdb_db_info *info);

/* Check every checksum, summary and structural rule, in all snapshots. `report`, unless NULL, is
 * told of each fault; any fault makes the result TDB_ECORRUPT. */
TDB_API TDB_NODISCARD tdb_status tdb_verify(tdb_db *db, tdb_text_fn *report, void *context);

/* Copy the store as it is now to a new file, which appears whole or not at all and never replaces
 * one. Others may go on writing. A `sealed` copy can never be written and opens without locks, so
 * it is safe on a network file system. */
TDB_API TDB_NODISCARD tdb_status tdb_backup(tdb_db *db, const char *path, bool sealed);

/* Whether `path` is taken for a URL. A sealed store opens by its http://, https:// or s3:// URL,
 * and a sealed backup can go to an s3:// one. */
TDB_API bool tdb_is_url(const char *path);

/* Give unused space back to the file system, even a full one. TDB_EBUSY while anyone, this process
 * included, has the store open. `options` may be NULL. */
TDB_API TDB_NODISCARD tdb_status tdb_compact(const char *path, const tdb_options *options);

/* ---- The catalog ---------------------------------------------------------------------------- */

typedef struct tdb_schema {
    tdb_dtype dtype;
    int rank;
    int64_t shape[TDB_MAX_RANK];
    int64_t chunks[TDB_MAX_RANK]; /* dense only; all zero to have them chosen */
    bool sparse;
    tdb_scalar fill; /* what a cell reads as until it is written, in `dtype` */
    /* For floats: how far a stored value may be from the one that was written. 0 is lossless. */
    double tolerance;
    uint64_t reserved[3];
} tdb_schema;

typedef enum tdb_text_kind {
    TDB_TEXT_PLAIN = 0,      /* sorts by code point; also stands for any other dtype */
    TDB_TEXT_CATEGORIES = 1, /* keeps every word of its dictionary, and sorts in their order */
    TDB_TEXT_ORDERED = 2     /* the same, and that order also decides <, min and max */
} tdb_text_kind;

typedef struct tdb_info {
    tdb_schema schema;
    uint64_t blocks;       /* stored chunks, or pages of entries */
    uint64_t entries;      /* cells that those hold */
    uint64_t stored_bytes; /* their encoded size, and that of a dictionary */
    uint32_t words;        /* in the dictionary of a text */
    tdb_text_kind text_kind;
    uint64_t reserved[7];
} tdb_info;

/* Make a tensor that holds its fill value everywhere. TDB_EEXIST if the name is taken. */
TDB_API TDB_NODISCARD tdb_status tdb_create(tdb_txn *txn, const char *name,
                                            const tdb_schema *schema);

/* The counts include the transaction's own writes, so those that were gathered are merged first. */
TDB_API TDB_NODISCARD tdb_status tdb_describe(tdb_txn *txn, const char *name, tdb_info *info);

TDB_API TDB_NODISCARD tdb_status tdb_exists(tdb_txn *txn, const char *name, bool *exists);

/* Visit the names of the tensors in byte order. `visit` may read through `txn`, but not write. */
TDB_API TDB_NODISCARD tdb_status tdb_list(tdb_txn *txn, tdb_text_fn *visit, void *context);

/* Attributes go with the tensor. tdb_rename() never replaces one: TDB_EEXIST. */
TDB_API TDB_NODISCARD tdb_status tdb_rename(tdb_txn *txn, const char *name, const char *new_name);
TDB_API TDB_NODISCARD tdb_status tdb_drop(tdb_txn *txn, const char *name);

/* Cells keep their coordinates; those outside the new shape are lost, and new ones are fill. */
TDB_API TDB_NODISCARD tdb_status tdb_resize(tdb_txn *txn, const char *name, int rank,
                                            const int64_t *shape);

/* Drop the first `count` slices along an axis, at the cost of what is dropped. If the axis has a
 * coordinate, so do that and all tensors that it labels. */
TDB_API TDB_NODISCARD tdb_status tdb_trim(tdb_txn *txn, const char *name, int64_t count, int axis);

/* Name each axis; an entry may be NULL. Read the names with tdb_expr_dim(). */
TDB_API TDB_NODISCARD tdb_status tdb_set_dims(tdb_txn *txn, const char *name, int rank,
                                              const char *const *dims);

/* Attributes are JSON texts, in which NaN, Infinity and -Infinity count as numbers. `owner` is a
 * tensor, "" for the store, or a name that ends in '/' for the group of tensors under that prefix.
 * Setting NULL deletes. To get or delete one that is not there is TDB_ENOTFOUND. */
TDB_API TDB_NODISCARD tdb_status tdb_attr_set(tdb_txn *txn, const char *owner, const char *key,
                                              const char *json);
TDB_API TDB_NODISCARD tdb_status tdb_attr_get(tdb_txn *txn, const char *owner, const char *key,
                                              tdb_text_fn *receive, void *context);

/* For a number or a flat list of them, which a file gave this dtype and an export is to give it
 * again. Numbers that the dtype cannot hold are TDB_ERANGE. TDB_AUTO stands for none. */
TDB_API TDB_NODISCARD tdb_status tdb_attr_set_as(tdb_txn *txn, const char *owner, const char *key,
                                                 const char *json, tdb_dtype dtype);
TDB_API TDB_NODISCARD tdb_status tdb_attr_dtype(tdb_txn *txn, const char *owner, const char *key,
                                                tdb_dtype *dtype);

/* Visit the keys in byte order. `visit` may read through `txn`, but not write. */
TDB_API TDB_NODISCARD tdb_status tdb_attr_list(tdb_txn *txn, const char *owner, tdb_text_fn *visit,
                                               void *context);

/* Visit each group that has attributes, by its name that ends in '/', under the same rules. */
TDB_API TDB_NODISCARD tdb_status tdb_group_list(tdb_txn *txn, tdb_text_fn *visit, void *context);

/* ---- Differences ---------------------------------------------------------------------------- */

typedef enum tdb_change {
    TDB_CHANGE_ADDED = 1,
    TDB_CHANGE_REMOVED = 2,
    TDB_CHANGE_VALUES = 4,
    TDB_CHANGE_SHAPE = 8,
    TDB_CHANGE_DTYPE = 16,
    TDB_CHANGE_LAYOUT = 32, /* between dense and sparse */
    TDB_CHANGE_CHUNKS = 64,
    TDB_CHANGE_FILL = 128,
    TDB_CHANGE_DIMS = 256,
    TDB_CHANGE_CATEGORIES = 512,
    TDB_CHANGE_TRIMMED = 1024,
    TDB_CHANGE_TOLERANCE = 2048
} tdb_change;

/* "added", "values" and so on, as a static string; NULL unless it is a single change. */
TDB_API const char *tdb_change_name(unsigned change);

/* A tensor or an attribute, in one version. */
typedef struct tdb_diff_side {
    const tdb_schema *schema; /* these three are a tensor's */
    const char *const *dims;
    tdb_text_kind text_kind;
    const char *json; /* and these two an attribute's */
    tdb_dtype json_dtype;
} tdb_diff_side;

typedef struct tdb_difference {
    const char *name;                    /* of a tensor, or of an attribute's owner */
    const char *attribute;               /* NULL for the tensor itself */
    unsigned changes;                    /* a set of tdb_change */
    const tdb_diff_side *before, *after; /* NULL where it is absent */

    /* The leading slices that only the earlier tensor has, or if negative, only the later. */
    int64_t trimmed[TDB_MAX_RANK];

    /* The cells that both tensors have are compared if their ranks are equal, and both or neither
     * is text. NaN equals NaN. Counts stop at INT64_MAX. */
    int64_t compared, cells; /* and of those, how many differ */
    int64_t missing;         /* of those, how many are NaN or missing on one side */
    double largest;          /* the largest distance between the other numbers */
    int64_t start[TDB_MAX_RANK], stop[TDB_MAX_RANK]; /* a box around them, in the later tensor */
    uint64_t blocks_read;                            /* chunks or pages, of both sides */
} tdb_difference;

typedef bool tdb_difference_fn(void *context, const tdb_difference *difference);

/* Visit the tensors that differ between two snapshots, and then the attributes, but for those of a
 * tensor that was added or removed. NULL stands for what the transaction sees. Blocks that the two
 * share are not read; *blocks_read, unless that is NULL, counts the others. `visit` may read
 * through `txn`, but not write. */
TDB_API TDB_NODISCARD tdb_status tdb_snapshot_diff(tdb_txn *txn, const char *before,
                                                   const char *after, tdb_difference_fn *visit,
                                                   void *context, uint64_t *blocks_read);

/* ---- Expressions: operands ------------------------------------------------------------------ */

/* A stored tensor. It and its views show current data for as long as its shape, dtype and layout
 * stay the same. Anything computed from it is stale once the transaction writes to it. */
TDB_API tdb_expr *tdb_ref(tdb_txn *txn, const char *name);

/* A stored tensor as it was when `snapshot` was taken. It cannot be written. */
TDB_API tdb_expr *tdb_ref_at(tdb_txn *txn, const char *name, const char *snapshot);

/* A stored tensor as it was in a state, which the transaction then keeps. It cannot be written. If
 * the state is gone, this is TDB_ESTALE unless the tensor has not changed since. */
TDB_API tdb_expr *tdb_ref_in(tdb_txn *txn, const char *name, tdb_state state);

/* The values that `x` has now, whatever the transaction writes later. Nothing is read or copied,
 * and later writes cost no more for it. The result never goes stale, and cannot be written. */
TDB_API tdb_expr *tdb_fix(tdb_expr *x);

/* A handle follows a tensor and not its name: through tdb_rename(), and past tdb_drop() or a
 * tdb_store() under that name. The caller closes *handle, before the transaction ends. */
TDB_API TDB_NODISCARD tdb_status tdb_handle_open(tdb_txn *txn, const char *name,
                                                 tdb_handle **handle);
TDB_API void tdb_handle_close(tdb_handle *handle); /* accepts NULL */

/* Its name now and tdb_ref() of that. Once it has none: NULL, and its last values, fixed. */
TDB_API const char *tdb_handle_name(const tdb_handle *handle);
TDB_API tdb_expr *tdb_handle_ref(tdb_handle *handle);

/* Numbers without a dtype of their own, like Python's: they take that of the other operand. */
TDB_API tdb_expr *tdb_int(tdb_txn *txn, int64_t value);
TDB_API tdb_expr *tdb_uint(tdb_txn *txn, uint64_t value);
TDB_API tdb_expr *tdb_float(tdb_txn *txn, double value);
TDB_API tdb_expr *tdb_complex(tdb_txn *txn, double real, double imaginary);

/* One element of exactly this dtype. */
TDB_API tdb_expr *tdb_constant(tdb_txn *txn, tdb_dtype dtype, const void *value);

/* The caller's elements, not copied: they must outlive the last evaluation that reads them, and not
 * change during one. The shape and the strides are copied. */
TDB_API tdb_expr *tdb_wrap(tdb_txn *txn, const tdb_array *array);

/* The same for elements that never change, so that results computed from them can be remembered. */
TDB_API tdb_expr *tdb_wrap_fixed(tdb_txn *txn, const tdb_array *array);

/* Dense data held elsewhere, read box by box by any later evaluation that needs it. */
typedef struct tdb_source {
    tdb_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *chunks; /* boxes that are cheap to read, or NULL */
    bool concurrent;       /* whether calls of `read` may overlap; they come from any thread */
    /* Write the box to `out` in row-major order. A failure ends the evaluation with that status. */
    tdb_status (*read)(void *context, const int64_t *start, const int64_t *count, void *out);
    /* May be NULL. Called once: when the expression goes, or at once if the builder fails. */
    void (*close)(void *context);
    void *context;
    bool fixed; /* whether its values never change, so that results can be remembered */
    uint64_t reserved[3];
} tdb_source;

TDB_API tdb_expr *tdb_from_source(tdb_txn *txn, const tdb_source *source);

/* `value`, broadcast to a shape. Here and in the next three, `dtype` may be TDB_AUTO. */
TDB_API tdb_expr *tdb_full(tdb_expr *value, int rank, const int64_t *shape, tdb_dtype dtype);

/* As NumPy's. The bounds of tdb_arange() are numbers or constants. */
TDB_API tdb_expr *tdb_arange(tdb_expr *start, tdb_expr *stop, tdb_expr *step, tdb_dtype dtype);
TDB_API tdb_expr *tdb_linspace(tdb_expr *start, tdb_expr *stop, int64_t count, bool endpoint,
                               tdb_dtype dtype);
TDB_API tdb_expr *tdb_eye(tdb_txn *txn, int64_t rows, int64_t columns, int64_t diagonal,
                          tdb_dtype dtype);

/* Random float64 values that depend only on the seed and their row-major position. */
TDB_API tdb_expr *tdb_uniform(tdb_expr *low, tdb_expr *high, int rank, const int64_t *shape,
                              uint64_t seed);
TDB_API tdb_expr *tdb_normal(tdb_expr *mean, tdb_expr *deviation, int rank, const int64_t *shape,
                             uint64_t seed);

/* ---- Expressions: views --------------------------------------------------------------------- */

#define TDB_OMITTED INT64_MIN /* a number that is left out, such as a part of a slice */

typedef enum tdb_index_kind {
    TDB_INDEX_AT = 0,    /* x[start] */
    TDB_INDEX_SLICE = 1, /* x[start:stop:step] */
    TDB_INDEX_NEW = 2,   /* x[None] */
    TDB_INDEX_REST = 3,  /* x[...] */
    TDB_INDEX_ARRAY = 4  /* x[array], of integers or a mask; a mask is evaluated by the builder */
} tdb_index_kind;

typedef struct tdb_index {
    tdb_index_kind kind;
    int64_t start, stop, step;
    tdb_expr *array;
} tdb_index;

/* x[index[0], index[1], ...], as in NumPy. */
TDB_API tdb_expr *tdb_select(tdb_expr *x, int count, const tdb_index *index);

/* The same from text, formatted as by printf: tdb_slice(x, "%d, ::2", row). */
TDB_API TDB_PRINTF(2) tdb_expr *tdb_slice(tdb_expr *x, const char *format, ...);

/* As NumPy's. NULL `axes` means: reversed for transpose, all for flip, all of length 1 for
 * squeeze. One length of a reshape may be -1. */
TDB_API tdb_expr *tdb_narrow(tdb_expr *x, int axis, int64_t start, int64_t length);
TDB_API tdb_expr *tdb_transpose(tdb_expr *x, int count, const int *axes);
TDB_API tdb_expr *tdb_swapaxes(tdb_expr *x, int first, int second);
TDB_API tdb_expr *tdb_flip(tdb_expr *x, int count, const int *axes);
TDB_API tdb_expr *tdb_squeeze(tdb_expr *x, int count, const int *axes);
TDB_API tdb_expr *tdb_expand_dims(tdb_expr *x, int count, const int *axes);
TDB_API tdb_expr *tdb_broadcast_to(tdb_expr *x, int rank, const int64_t *shape);
TDB_API tdb_expr *tdb_reshape(tdb_expr *x, int rank, const int64_t *shape);
TDB_API tdb_expr *tdb_tile(tdb_expr *x, int count, const int64_t *repeats);
TDB_API tdb_expr *tdb_concatenate(int count, tdb_expr *const *parts, int axis);
TDB_API tdb_expr *tdb_stack(int count, tdb_expr *const *parts, int axis);

/* The values of `x` with a name, or NULL, for each axis. */
TDB_API tdb_expr *tdb_with_dims(tdb_expr *x, int rank, const char *const *dims);

/* ---- Expressions: labels -------------------------------------------------------------------- */

/* A dimension's coordinate is the stored vector of that name, in the tensor's group or the nearest
 * one above it. Its values label the axis, and follow it through any expression. */

typedef enum tdb_label_state {
    TDB_LABELS_NONE = 0,
    TDB_LABELS_KNOWN = 1,
    /* Its cells were merged or moved, or met cells with other labels. Stored beside a coordinate,
     * the axis goes without its name. */
    TDB_LABELS_LOST = 2
} tdb_label_state;

/* Whether an axis has labels. If operands met and their labels may differ, this reads those, as do
 * all calls that use labels. */
TDB_API TDB_NODISCARD tdb_status tdb_expr_label_state(const tdb_expr *x, int axis,
                                                      tdb_label_state *state);

/* A vector along an axis of `x`, which tdb_expr_dim() of it names: the labels of a dimension, as
 * "time"; another vector of the dataset, as "cell_type"; or a field of dates, as "time.month". */
TDB_API tdb_expr *tdb_coord(tdb_expr *x, const char *name);

/* A tensor of any rank from the dataset that `x` comes from, such as the latitudes of a curved
 * grid, cut as `x` was. Its axes keep their order. TDB_ENOTFOUND also if the cells of `x` have
 * moved. */
TDB_API tdb_expr *tdb_coord_grid(tdb_expr *x, const char *name);

/* What stands in for a label that is not there. */
typedef enum tdb_match {
    TDB_MATCH_EXACT = 0, /* nothing */
    TDB_MATCH_NEAREST = 1,
    TDB_MATCH_BEFORE = 2, /* the one that it would follow: xarray's "ffill" */
    TDB_MATCH_AFTER = 3   /* the one that it would precede: "bfill" */
} tdb_match;

/* Zero is the default for every field but the first. A date is text, such as "2005-06". */
typedef struct tdb_selector {
    const char *dim;     /* as tdb_coord() takes it */
    tdb_expr *at;        /* a label, or several; NULL for a range */
    tdb_expr *from, *to; /* both included, in either order; NULL for that end of the axis */
    int64_t step;        /* of a range, in positions; default 1 */
    tdb_match match;
    tdb_expr *tolerance; /* how far from `at` a match may be; for times also text: "6 hours" */
    uint64_t reserved[4];
} tdb_selector;

/* As xarray's: select by label, and by position along named dimensions. A single label or a range
 * gives a view. A label that is not there is TDB_ENOTFOUND. */
TDB_API tdb_expr *tdb_sel(tdb_expr *x, int count, const tdb_selector *selectors);
TDB_API tdb_expr *tdb_isel(tdb_expr *x, int count, const char *const *dims,
                           const tdb_index *indices);

/* The values of `x`, with the vector `labels` on `axis`, which takes `name` unless that is NULL.
 * With NULL for `labels`, they are lost. */
TDB_API tdb_expr *tdb_with_labels(tdb_expr *x, int axis, const char *name, tdb_expr *labels);

/* The stored tensor that `x` is a selection of, whose attributes say what its numbers mean, or
 * NULL. And the values of `x`, with the origin of `like`. */
TDB_API tdb_expr *tdb_expr_origin(const tdb_expr *x);
TDB_API tdb_expr *tdb_with_origin(tdb_expr *x, const tdb_expr *like);

/* ---- Expressions: sparse tensors ------------------------------------------------------------ */

/* Change the layout. `fill` is a single number, or NULL for 0. */
TDB_API tdb_expr *tdb_todense(tdb_expr *x);
TDB_API tdb_expr *tdb_tosparse(tdb_expr *x, tdb_expr *fill);

/* The value of the cells that a sparse expression has no entry for, with rank 0. TDB_ETYPE for a
 * dense one. */
TDB_API tdb_expr *tdb_expr_fill(tdb_expr *x);

typedef struct tdb_entries {
    size_t count;
    const int64_t *const *coordinates; /* one array for each axis */
    const void *values;                /* aligned for their dtype */
} tdb_entries;

/* A sparse expression from entries in any order and any number of batches, in bounded memory.
 * Duplicates are summed, and overflow there is TDB_ERANGE. `schema` gives dtype, shape and fill.
 * The caller ends *loader, before the transaction ends. */
TDB_API TDB_NODISCARD tdb_status tdb_loader_begin(tdb_txn *txn, const tdb_schema *schema,
                                                  tdb_loader **loader);

/* May be called from several threads at once. After a failure the loader can only be ended. */
TDB_API TDB_NODISCARD tdb_status tdb_loader_add(tdb_loader *loader, const tdb_entries *entries);

/* Finish sorting and free the loader, once no call is adding to it. The result carries the first
 * failure of any batch. Store it to keep it. */
TDB_API tdb_expr *tdb_loader_end(tdb_loader *loader);

/* ---- Expressions: text ---------------------------------------------------------------------- */

/* A cell of dtype TDB_STR is UTF-8 without NUL, or is missing, as is every cell not yet written. It
 * is held as a code into a dictionary of distinct words. Text can be moved, stored and compared;
 * `isnan` finds what is missing. Arithmetic is TDB_ETYPE, and so is any call that passes elements,
 * such as tdb_read(), tdb_get(), tdb_wrap() or a cursor. A builder that joins or compares texts
 * reads their dictionaries, and may evaluate an operand that has few cells. */

/* One text, such as a label or a date; or for NULL the missing one. */
TDB_API tdb_expr *tdb_text_constant(tdb_txn *txn, const char *text);

/* Cells in row-major order, of which NULL is missing. */
TDB_API tdb_expr *tdb_texts(tdb_txn *txn, int rank, const int64_t *shape, const char *const *texts);

/* The same from any number of batches, in bounded memory. With `sizes`, which may be NULL, texts
 * need not end in a NUL. The caller ends *loader, before the transaction ends. The result carries
 * the first failure of any batch. One length of `shape` may be -1. */
TDB_API TDB_NODISCARD tdb_status tdb_text_loader_begin(tdb_txn *txn, tdb_text_loader **loader);
TDB_API TDB_NODISCARD tdb_status tdb_text_loader_add(tdb_text_loader *loader, size_t count,
                                                     const char *const *texts, const size_t *sizes);
TDB_API tdb_expr *tdb_text_loader_end(tdb_text_loader *loader, int rank, const int64_t *shape);

/* Visit every cell in row-major order, with NULL for one that is missing. */
TDB_API TDB_NODISCARD tdb_status tdb_read_texts(tdb_expr *x, tdb_text_fn *visit, void *context);

/* categories[codes], where -1 is missing. `categories` is a vector of distinct texts, and is read.
 * tdb_astype() to TDB_STR makes plain text of the result. */
TDB_API tdb_expr *tdb_categorical(tdb_expr *codes, tdb_expr *categories, bool ordered);
TDB_API tdb_text_kind tdb_expr_text_kind(const tdb_expr *x);

/* The codes of `x` as int32, with -1 for missing; and the vector of words that they index, which
 * may have some that no cell does. */
TDB_API tdb_expr *tdb_text_codes(tdb_expr *x);
TDB_API tdb_expr *tdb_text_words(tdb_expr *x);

/* ---- Expressions: arithmetic ---------------------------------------------------------------- */

/* An element-wise operation by its NumPy name or its symbol: "sin", "add", "+", "<=". */
TDB_API tdb_expr *tdb_unary(const char *op, tdb_expr *x);
TDB_API tdb_expr *tdb_binary(const char *op, tdb_expr *x, tdb_expr *y);
TDB_API tdb_expr *tdb_where(tdb_expr *condition, tdb_expr *x, tdb_expr *y);

/* Convert on purpose: integers wrap, a float saturates into an integer, and NaN becomes 0. */
TDB_API tdb_expr *tdb_astype(tdb_expr *x, tdb_dtype dtype);

/* Convert as storing does: a float may round, and any other change of value is TDB_ERANGE. */
TDB_API tdb_expr *tdb_convert(tdb_expr *x, tdb_dtype dtype);

/* The caller's own element-wise function. Later evaluations call `apply` from several threads at
 * once, on strips of `count` aligned elements that have been converted to `operand`. `context` must
 * outlive the last of them. */
typedef struct tdb_mapper {
    tdb_dtype operand, result;
    void (*apply)(void *context, size_t count, void *out, const void *x, const void *y);
    void *context;
    uint64_t reserved[2];
} tdb_mapper;

/* For a unary function `y` is NULL, here and in `apply`. */
TDB_API tdb_expr *tdb_map(const tdb_mapper *function, tdb_expr *x, tdb_expr *y);

/* Zero is the default for every field. */
typedef struct tdb_reduction {
    int count;
    const int *axes; /* NULL for all */
    bool keepdims;
    tdb_dtype dtype;
    double ddof;
    tdb_expr *q;             /* of a quantile or percentile: a number or a vector */
    const char *method;      /* likewise, as NumPy names it; default "linear" */
    const char *const *dims; /* `count` names, in place of `axes` */
    uint64_t reserved[1];
} tdb_reduction;

/* A reduction by its NumPy name: "sum", "nanmean", "argmax", "median". `how` may be NULL. */
TDB_API tdb_expr *tdb_reduce(const char *op, tdb_expr *x, const tdb_reduction *how);

/* As NumPy's. tdb_call() reaches these and every other function of the language. */
TDB_API tdb_expr *tdb_matmul(tdb_expr *a, tdb_expr *b);
TDB_API tdb_expr *tdb_einsum(const char *subscripts, int count, tdb_expr *const *operands);
TDB_API tdb_expr *tdb_take(tdb_expr *x, tdb_expr *indices, int axis);

/* ---- Expressions: groups and windows -------------------------------------------------------- */

/* These builders give groups of the cells of `x`, which are not yet a tensor. Pass them to
 * tdb_reduce(), whose axes are others to reduce as well. Any other use is TDB_ETYPE, but that
 * tdb_binary() pairs each cell of a groupby or a resample with what the other operand has for its
 * group. */
TDB_API bool tdb_expr_grouped(const tdb_expr *x);

/* One way to group. Give `name` or `labels`; zero is the default for every other field. */
typedef struct tdb_group_by {
    const char *name; /* of the labels: what tdb_coord() takes, or a raster of the dataset */
    tdb_expr *labels; /* a vector or a raster */
    const char *dim;  /* of the result; default: after the labels, as "month" for "time.month" */
    /* The axes of `x` that the labels lie along, or just the first of them; default: by the labels'
     * names, or else their shape. */
    int count;
    const int *axes;
    uint64_t reserved[4];
} tdb_group_by;

/* The result has an axis for each of `by`, with the groups in the order of their labels. A missing
 * label is in no group. Reads the labels. */
TDB_API tdb_expr *tdb_groupby(tdb_expr *x, int count, const tdb_group_by *by);

/* Groups of the times that label `dim`, by a frequency of pandas': "6h", "MS", "QS-DEC". */
TDB_API tdb_expr *tdb_resample(tdb_expr *x, const char *dim, const char *frequency);

/* How far a window or a block reaches along one axis: {"time", 30}, or {.axis = 1, .length = 3}. */
typedef struct tdb_window_side {
    const char *dim; /* NULL to go by `axis` */
    int64_t length;
    int axis;
    bool centered; /* for tdb_rolling(): the cell is in the middle, and not at the end */
    uint64_t reserved[2];
} tdb_window_side;

typedef enum tdb_boundary {
    TDB_BOUNDARY_EXACT = 0, /* a length that does not divide its axis is an error */
    TDB_BOUNDARY_TRIM = 1,  /* the cells that are left over are dropped */
    TDB_BOUNDARY_PAD = 2    /* they form a last, smaller block */
} tdb_boundary;

/* Blocks of neighbours. */
TDB_API tdb_expr *tdb_coarsen(tdb_expr *x, int count, const tdb_window_side *sides,
                              tdb_boundary boundary);

/* A window for each cell, so the result has the shape of `x`. A window with fewer than
 * `min_periods` cells gives NaN; with TDB_OMITTED, one that is not full does. */
TDB_API tdb_expr *tdb_rolling(tdb_expr *x, int count, const tdb_window_side *sides,
                              int64_t min_periods);

/* ---- Expressions: dates --------------------------------------------------------------------- */

/* Dates are the numbers of a tensor with `units` such as "days since 1850-01-01", and perhaps a
 * `calendar`, as in the CF conventions; or a selection of those. tdb_binary() compares them with a
 * tdb_text_constant(). Such a date is as long as its last field: all of June equals "2005-06". */

/* Whether `x` holds dates, or lengths of time: numbers whose `units` are "hours" or the like. */
TDB_API TDB_NODISCARD tdb_status tdb_expr_timed(const tdb_expr *x, bool *timed);

/* Whether `x` holds dates. If not, the next two are TDB_ETYPE, or TDB_EINVAL for unclear units. */
TDB_API TDB_NODISCARD tdb_status tdb_expr_dated(const tdb_expr *x, bool *dated);

/* "year", "month", "day", "hour", "minute", "second", "dayofyear", "dayofweek" (Monday is 0),
 * "quarter" or "days_in_month", as int64; or "season", as text. Reads `x`: if a date is missing,
 * numbers are float64. */
TDB_API tdb_expr *tdb_time_field(tdb_expr *x, const char *field);

/* Visit each date in row-major order, as "2005-06-03T12:00" or "NaT". All have the fields that any
 * of them needs. */
TDB_API TDB_NODISCARD tdb_status tdb_read_dates(tdb_expr *x, tdb_text_fn *visit, void *context);

/* ---- Expressions: the language -------------------------------------------------------------- */

/* The value of an expression in the language, which `let` statements may precede. Reads what a
 * shape or an argument depends on, such as a mask or the operand of argwhere. */
TDB_API tdb_expr *tdb_query(tdb_txn *txn, const char *text);

/* The same, with each tensor as tdb_ref_in() gives it. */
TDB_API tdb_expr *tdb_query_in(tdb_txn *txn, const char *text, tdb_state state);

/* Run statements. Those before a failing one keep their effect, so abort to undo them. */
TDB_API TDB_NODISCARD tdb_status tdb_exec(tdb_txn *txn, const char *text);

/* The same, but a failure after one has written leaves a transaction that can only be aborted. */
TDB_API TDB_NODISCARD tdb_status tdb_exec_whole(tdb_txn *txn, const char *text);

/* Without running them: visit each name that statements may take from its tensor, for a caller that
 * keeps handles. "" stands for every name. */
TDB_API TDB_NODISCARD tdb_status tdb_exec_unbinds(const char *text, tdb_text_fn *visit,
                                                  void *context);

/* For a prompt: a scope keeps `let` names from one text to the next. Close it, which accepts NULL,
 * before the transaction ends. It stays usable after a text fails. */
TDB_API TDB_NODISCARD tdb_status tdb_scope_open(tdb_txn *txn, tdb_scope **scope);
TDB_API void tdb_scope_close(tdb_scope *scope);

/* As tdb_query() and tdb_exec(), but tdb_scope_exec() sends the value of each bare expression to
 * `write`, unless that is NULL, and a newline after it. In a read transaction it refuses a text
 * that writes before running any of it. */
TDB_API tdb_expr *tdb_scope_query(tdb_scope *scope, const char *text);
TDB_API TDB_NODISCARD tdb_status tdb_scope_exec(tdb_scope *scope, const char *text,
                                                tdb_text_fn *write, void *context);

/* Give the scope the `let` names of a text that ran in an earlier transaction, which began from
 * `state`. Nothing else of it runs. A name that came after a write fails when it is used. */
TDB_API TDB_NODISCARD tdb_status tdb_scope_recall(tdb_scope *scope, const char *text,
                                                  tdb_state state);

typedef enum tdb_arg_kind {
    TDB_ARG_NONE = 0,
    TDB_ARG_BOOL = 1, /* in `integer` */
    TDB_ARG_INT = 2,
    TDB_ARG_FLOAT = 3,
    TDB_ARG_TEXT = 4, /* a dtype is given as its name */
    TDB_ARG_EXPR = 5,
    TDB_ARG_LIST = 6,  /* this and the rest have `count` `items` */
    TDB_ARG_SLICE = 7, /* three: start, stop and step */
    TDB_ARG_TUPLE = 8, /* as a list, but to groupby a tuple of lists is several sets of labels */
    TDB_ARG_DICT = 9   /* each has a `keyword` */
} tdb_arg_kind;

typedef struct tdb_arg {
    tdb_arg_kind kind;
    const char *keyword; /* NULL for a positional argument */
    int64_t integer;
    double real;
    const char *text;
    tdb_expr *expr;
    const struct tdb_arg *items;
    size_t count;
} tdb_arg;

/* Call any function of the language that gives a tensor, with the arguments that it takes there.
 * Reads as tdb_query() does. An unknown function is TDB_ENOTFOUND; an argument that it does not
 * take is TDB_ETYPE. */
TDB_API tdb_expr *tdb_call(tdb_txn *txn, const char *function, size_t count, const tdb_arg *args);

typedef struct tdb_results {
    size_t count;
    bool tuple; /* false if the function gave one tensor, and not a tuple of one */
    tdb_expr *items[TDB_MAX_RANK];
    uint64_t reserved[2];
} tdb_results;

/* tdb_call() for a function that may give a tuple of tensors, such as "svd". Those are fixed, as by
 * tdb_fix(), and come from one computation when they are evaluated together. */
TDB_API TDB_NODISCARD tdb_status tdb_call_many(tdb_txn *txn, const char *function, size_t count,
                                               const tdb_arg *args, tdb_results *results);

typedef struct tdb_parameter {
    const char *name;
    bool optional;
    bool gathers;          /* the remaining positional arguments, as Python's *name does */
    bool gathers_keywords; /* those that no other takes, as Python's **name does */
    tdb_arg fallback;      /* of an optional one: None, a bool, a number or text */
    uint64_t reserved[2];
} tdb_parameter;

typedef struct tdb_signature {
    const char *name;
    const char *text;  /* for people: "name(x, axis=None)" */
    bool gives_tensor; /* so tdb_call() takes it; the others give a shape, say, or write */
    bool gives_tuple;  /* of tensors, at least for some arguments; tdb_call_many() takes it */
    size_t count;
    const tdb_parameter *parameters;
} tdb_signature;

typedef bool tdb_signature_fn(void *context, const tdb_signature *signature);

/* Visit each function of the language. The second gives only the text of each signature. */
TDB_API TDB_NODISCARD tdb_status tdb_signature_list(tdb_signature_fn *visit, void *context);
TDB_API TDB_NODISCARD tdb_status tdb_function_list(tdb_text_fn *visit, void *context);

/* ---- Expressions: properties and lifetime --------------------------------------------------- */

/* TDB_OK, or the failure that `x` carries, with tdb_errmsg() set. */
TDB_API tdb_status tdb_expr_status(const tdb_expr *x);

/* What these return lives as long as `x`. A failed expression has TDB_AUTO and rank 0, and may have
 * no transaction. */
TDB_API tdb_txn *tdb_expr_txn(const tdb_expr *x);
TDB_API tdb_dtype tdb_expr_dtype(const tdb_expr *x);
TDB_API int tdb_expr_rank(const tdb_expr *x);
TDB_API const int64_t *tdb_expr_shape(const tdb_expr *x);
TDB_API const char *tdb_expr_dim(const tdb_expr *x, int axis); /* NULL if it has no name */
TDB_API bool tdb_expr_sparse(const tdb_expr *x);

/* The axis that has this name, for the calls that take a number; TDB_ENOTFOUND if none has. */
TDB_API TDB_NODISCARD tdb_status tdb_expr_axis(const tdb_expr *x, const char *name, int *axis);

/* tdb_attr_get() of the stored tensor that `x` is, or is a selection of. */
TDB_API TDB_NODISCARD tdb_status tdb_expr_attr(const tdb_expr *x, const char *key,
                                               tdb_text_fn *receive, void *context);

typedef bool tdb_operand_fn(void *context, const char *name, tdb_state state);

/* Visit the stored tensors that `x` reads, each with the state that it is read in; in a writer, its
 * own writes come on top of that. One may be visited several times. */
TDB_API TDB_NODISCARD tdb_status tdb_expr_operands(tdb_expr *x, tdb_operand_fn *visit,
                                                   void *context);

/* tdb_rewind() frees the expressions built since tdb_mark(), which keeps a loop in constant memory.
 * Marks nest, and a rewind ends those made after its own. */
TDB_API size_t tdb_mark(const tdb_txn *txn);
TDB_API void tdb_rewind(tdb_txn *txn, size_t mark);

/* Keep `x`, and what it is built from, past any rewind: until as many tdb_release() calls, or the
 * end of the transaction. tdb_retain() returns `x`. Both accept NULL. */
TDB_API tdb_expr *tdb_retain(tdb_expr *x);
TDB_API void tdb_release(tdb_expr *x);

/* ---- Reading -------------------------------------------------------------------------------- */

/* An expression may be evaluated any number of times. If its operands cannot change, it remembers
 * small results of costly steps, and a builder evaluates a chain of small values that has grown
 * very deep. So a loop such as x = f(x) takes time in proportion to its steps. Operands that can
 * change are a writer's tdb_ref(), tdb_wrap(), a source that is not fixed, and tdb_map(). */

/* Evaluate into `count` elements of `dtype`, in row-major order, converted as by tdb_convert(). The
 * result must have exactly so many. */
TDB_API TDB_NODISCARD tdb_status tdb_read_as(tdb_expr *x, tdb_dtype dtype, void *out, size_t count);

/* Evaluate in the expression's own dtype. `size`, in bytes, must be exactly that of the result. */
TDB_API TDB_NODISCARD tdb_status tdb_read(tdb_expr *x, void *out, size_t size);

/* The same, with a distance in bytes between neighbours along each axis. */
TDB_API TDB_NODISCARD tdb_status tdb_read_strided(tdb_expr *x, void *out, const int64_t *strides);

/* One element of a stored tensor, with an index for each axis, converted as by tdb_convert(). */
TDB_API TDB_NODISCARD tdb_status tdb_get(tdb_txn *txn, const char *name, const int64_t *index,
                                         tdb_dtype dtype, void *value);

/* A builder that evaluates now, into memory or a temporary file. The result never goes stale. */
TDB_API tdb_expr *tdb_compute(tdb_expr *x);

/* Room for `count` elements. */
typedef struct tdb_buffer {
    tdb_dtype dtype;
    void *data;
    size_t count;
} tdb_buffer;

/* tdb_read_as() and tdb_compute() for several expressions of one transaction. What they read or
 * compute in common is read and computed once, where one pass over the same chunks can serve.
 * `results` may be `values` itself. */
TDB_API TDB_NODISCARD tdb_status tdb_read_many(size_t count, tdb_expr *const *values,
                                               const tdb_buffer *buffers);
TDB_API TDB_NODISCARD tdb_status tdb_compute_many(size_t count, tdb_expr *const *values,
                                                  tdb_expr **results);

typedef enum tdb_order {
    TDB_ORDER_ANY = 0,      /* blocks follow the chunks, which is fastest */
    TDB_ORDER_ROW_MAJOR = 1 /* each block starts where the one before it ended */
} tdb_order;

typedef struct tdb_block {
    const int64_t *start; /* of the block within the expression */
    tdb_array array;      /* in row-major order without gaps; `strides` is set */
} tdb_block;

/* A cursor over dense blocks that tile `x` and fit the memory budget. It keeps `x` past any
 * rewind, and goes stale when an operand is written. The caller closes *cursor, before the
 * transaction ends. */
TDB_API TDB_NODISCARD tdb_status tdb_cursor_blocks(tdb_expr *x, tdb_order order,
                                                   tdb_cursor **cursor);

/* *block is valid until the next call on the cursor. It is NULL at the end and on failure, after
 * which the cursor can only be closed. */
TDB_API TDB_NODISCARD tdb_status tdb_cursor_next_block(tdb_cursor *cursor, const tdb_block **block);

/* A cursor over the entries of `x` that differ from its fill value, in row-major order; a dense `x`
 * has fill 0. The rules of the cursor over blocks apply. */
TDB_API TDB_NODISCARD tdb_status tdb_cursor_entries(tdb_expr *x, tdb_cursor **cursor);
TDB_API TDB_NODISCARD tdb_status tdb_cursor_next_entries(tdb_cursor *cursor,
                                                         const tdb_entries **entries);

/* Zero is the default for every field but the first. */
typedef struct tdb_batch_options {
    int64_t size; /* rows in a batch */
    bool shuffle;
    bool drop_last; /* leave out a last batch that is not full */
    /* With `run` and the number of rows, these alone decide the order of a shuffle. */
    uint64_t seed, epoch;
    int64_t run; /* neighbouring rows that it reads together; default 32, and 1 is uniform */
    /* Give only one of so many shares of the rows, which are equally long so that trainers keep in
     * step. So a row may come in two of them, or with `drop_last` in none. */
    int rank, ranks;
    int worker, workers; /* give only one of so many parts of that share's batches */
    uint64_t reserved[3];
} tdb_batch_options;

/* Rows of one tensor, in row-major order. A sparse matrix with fill 0 comes as CSR: `values` is
 * then a vector, and row i has its entries from pointers[i] to pointers[i + 1], by column. */
typedef struct tdb_batch_part {
    tdb_array values;
    const void *pointers, *columns; /* NULL if it is dense */
    tdb_dtype index_dtype;          /* of those: int32 where that is enough, or else int64 */
    uint64_t reserved[2];
} tdb_batch_part;

typedef struct tdb_row_batch {
    int64_t size;
    const int64_t *rows; /* their numbers */
    size_t count;
    const tdb_batch_part *parts; /* one for each expression */
} tdb_row_batch;

/* A cursor over one epoch: every row of the expressions, which have equally many, comes once. They
 * are fixed, as by tdb_fix(); otherwise the rules of the cursor over blocks apply. In a reader, the
 * library's threads read ahead between calls, unless an operand is a source or can change. */
TDB_API TDB_NODISCARD tdb_status tdb_cursor_batches(size_t count, tdb_expr *const *values,
                                                    const tdb_batch_options *options,
                                                    tdb_cursor **cursor);
TDB_API TDB_NODISCARD tdb_status tdb_cursor_next_batch(tdb_cursor *cursor,
                                                       const tdb_row_batch **batch);

TDB_API void tdb_cursor_close(tdb_cursor *cursor); /* accepts NULL */

typedef enum tdb_style {
    TDB_STYLE_TEXT = 0, /* as NumPy prints, reading only what is shown */
    TDB_STYLE_JSON = 1  /* every element, in nested lists */
} tdb_style;

/* Send the value to `write`, piece by piece, with no final newline. A failure may come after some
 * pieces. */
TDB_API TDB_NODISCARD tdb_status tdb_print(tdb_expr *x, tdb_style style, tdb_text_fn *write,
                                           void *context);

/* As tdb_query() then tdb_print(), but the value may also be a shape, a dtype or an attribute. */
TDB_API TDB_NODISCARD tdb_status tdb_print_query(tdb_txn *txn, const char *text, tdb_style style,
                                                 tdb_text_fn *write, void *context);

/* Send the plan for `x` to `write`, line by line, without running it. */
TDB_API TDB_NODISCARD tdb_status tdb_explain(tdb_expr *x, tdb_text_fn *write, void *context);

/* ---- Writing -------------------------------------------------------------------------------- */

/* Each of these reads its operands as they were before it began, so they may include the tensor
 * that it writes. Values are converted as by tdb_convert(). */

/* Store `x` as `name`, replacing any tensor of that name but keeping its attributes, and a dense
 * one's fill value if the dtype stays the same or a float. `chunks` has one length per axis, or is
 * NULL to keep the old ones where they fit. Blocks that stay the same are not stored again. */
TDB_API TDB_NODISCARD tdb_status tdb_store(const char *name, tdb_expr *x, const int64_t *chunks);

/* Zero is the default for every field. */
typedef struct tdb_store_options {
    const int64_t *chunks;
    double tolerance; /* as in a schema; a tensor does not take that of the one it replaces */
    uint64_t reserved[6];
} tdb_store_options;

/* tdb_store() with more choices. `options` may be NULL. */
TDB_API TDB_NODISCARD tdb_status tdb_store_with(const char *name, tdb_expr *x,
                                                const tdb_store_options *options);

/* tdb_store() for several values under different names, sharing passes as tdb_read_many() does.
 * Every value is of the tensors as they were before the call. Chunks are as for NULL. */
TDB_API TDB_NODISCARD tdb_status tdb_store_many(size_t count, const char *const *names,
                                                tdb_expr *const *values);

/* target[index] = x, where `target` is a stored tensor or a view of one made by slicing,
 * transposing or flipping. `count` may be 0. */
TDB_API TDB_NODISCARD tdb_status tdb_assign(tdb_expr *target, int count, const tdb_index *index,
                                            tdb_expr *x);

/* A builder: what `x` would be after x[index] = values. Nothing is written. */
TDB_API tdb_expr *tdb_assigned(tdb_expr *x, int count, const tdb_index *index, tdb_expr *values);

/* target[index] += x, where an index that repeats adds each time. Touches only the blocks hit. */
TDB_API TDB_NODISCARD tdb_status tdb_add_at(tdb_expr *target, int count, const tdb_index *index,
                                            tdb_expr *x);

/* Grow `name` along `axis` by `x`, which has its rank, or one axis less to add a single slice.
 * Dimension names that both have must be on the same axes. */
TDB_API TDB_NODISCARD tdb_status tdb_append(const char *name, tdb_expr *x, int axis);

/* Store a dense tensor again in other chunks; NULL has them chosen. */
TDB_API TDB_NODISCARD tdb_status tdb_rechunk(tdb_txn *txn, const char *name, int rank,
                                             const int64_t *chunks);

/* One element. Such writes are gathered, so that many cost one pass over the chunks they hit. */
TDB_API TDB_NODISCARD tdb_status tdb_set(tdb_txn *txn, const char *name, const int64_t *index,
                                         tdb_dtype dtype, const void *value);

/* ---- Parcels -------------------------------------------------------------------------------- */

/* A parcel is a box of a dense tensor of numbers, encoded where no store is at hand. The writer
 * checks it and appends the chunks that it covers whole; it merges in those that it covers in part.
 * Parcels are for carrying and not for keeping: only the version that made one takes it. */

/* What an encoder must know of the tensor. It is plain data, and may be sent to another process.
 * For a tensor that has just been created, it is the schema, with its chunks, and zeros. */
typedef struct tdb_parcel_form {
    tdb_schema schema;
    int64_t corner[TDB_MAX_RANK]; /* the cell that the start of a box counts from */
    int64_t origin[TDB_MAX_RANK]; /* chunks begin where index + origin is a multiple of theirs */
    /* From this index on along this axis, chunks have another shape, unless that is all zero. */
    int tail_axis;
    int64_t tail_start, tail_chunks[TDB_MAX_RANK];
    double scale_factor, add_offset; /* as in tdb_variable */
    uint64_t reserved[4];
} tdb_parcel_form;

/* It holds until the tensor is resized, trimmed or replaced, or the transaction ends. */
TDB_API TDB_NODISCARD tdb_status tdb_parcel_form_of(tdb_txn *txn, const char *name,
                                                    tdb_parcel_form *form);

typedef bool tdb_parcel_fn(void *context, const void *parcel, size_t size);

/* Make one of `values`, which have the form's dtype and begin at `start`, on the calling thread. */
TDB_API TDB_NODISCARD tdb_status tdb_parcel_encode(const tdb_parcel_form *form,
                                                   const int64_t *start, const tdb_array *values,
                                                   tdb_parcel_fn *receive, void *context);

/* As tdb_assign() of those values. TDB_EFORMAT if it is damaged or from another version, and
 * TDB_EINVAL if it is for another form or does not begin at `start`. Its checksum finds accidents
 * and not forgery; tdb_verify() decodes what was put. */
TDB_API TDB_NODISCARD tdb_status tdb_parcel_put(tdb_txn *txn, const char *name,
                                                const int64_t *start, const void *parcel,
                                                size_t size);

/* ---- Datasets ------------------------------------------------------------------------------- */

/* A dataset is variables with named axes, which are written together and lined up by their labels.
 * Describe it with tdb_dataset_add() and tdb_dataset_attr(), then call tdb_dataset_write(). What
 * would mislabel a cell is refused before anything changes. */

typedef enum tdb_if_exists {
    TDB_IF_EXISTS_REFUSE = 0,    /* add variables; only a coordinate may be there already */
    TDB_IF_EXISTS_REPLACE = 1,   /* drop the tensors of their names, unless that relabels others */
    TDB_IF_EXISTS_APPEND = 2,    /* extend them along one dimension; times stay in order */
    TDB_IF_EXISTS_UPDATE = 3,    /* write over the cells that have the same labels */
    TDB_IF_EXISTS_OVERWRITE = 4, /* add variables, and replace any but a coordinate */
    TDB_IF_EXISTS_CLEAR = 5,     /* drop the group, with all below it */
    TDB_IF_EXISTS_ASSIGN = 6     /* replace tensors but keep their attributes, and ignore labels */
} tdb_if_exists;

/* What an append keeps of other dimensions, where their labels are not the stored ones. */
typedef enum tdb_join {
    TDB_JOIN_EXACT = 0, /* they must be, in any order */
    TDB_JOIN_INNER = 1, /* those that both have */
    TDB_JOIN_OUTER = 2  /* those that either has; cells that neither has are missing */
} tdb_join;

/* Zero is the default for every field. */
typedef struct tdb_dataset_options {
    const char *group; /* that all names are in */
    tdb_if_exists if_exists;
    tdb_join join;
    /* The dimension that an append extends, by name or as an axis number; default: "obs" beside
     * "var", or else axis 0. Or a vector that is to label its dimension, for an update too. */
    const char *along;
    tdb_text_fn *stored;  /* told the name of each tensor that was written or found equal */
    tdb_text_fn *skipped; /* told of what cannot be joined; without it, that is an error */
    void *context;
    double tolerance; /* for floats other than coordinates, times and bounds; see tdb_schema */
    uint64_t reserved[7];
} tdb_dataset_options;

/* All but the name, and the value or the schema, is optional. */
typedef struct tdb_variable {
    const char *name;
    tdb_expr *value; /* whose labels become variables too; NULL if it is to come in blocks */
    /* The form of a value that is to come, and chunks and a tolerance for a new tensor. A dense
     * one's fill is chosen if it is zero here, except with TDB_IF_EXISTS_ASSIGN. */
    const tdb_schema *schema;
    const char *const *dims; /* default: the value's */
    const char *time_units;  /* for new times: these, or the coarsest finer ones that are exact */
    /* If its floats were unpacked from integers: by what. This saves bytes and changes no value. */
    double scale_factor, add_offset;
    uint64_t reserved[4];
} tdb_variable;

typedef struct tdb_awaited {
    const char *name;
    int64_t chunks[TDB_MAX_RANK]; /* blocks that are made of these are written fastest */
    /* Unless NULL, blocks may come as parcels: they need no converting, moving or comparing. */
    const tdb_parcel_form *form;
} tdb_awaited;

/* The caller closes *dataset, before the transaction ends. Nothing else may write to the
 * transaction from the first tdb_dataset_write() to the last. `options` may be NULL. */
TDB_API TDB_NODISCARD tdb_status tdb_dataset_open(tdb_txn *txn, const tdb_dataset_options *options,
                                                  tdb_dataset **dataset);
TDB_API TDB_NODISCARD tdb_status tdb_dataset_add(tdb_dataset *dataset,
                                                 const tdb_variable *variable);

/* As tdb_attr_set_as(), for a variable that has been added, "" for the group, or one below it.
 * A NULL `key` only says that there is such a group, which is then kept even if it is empty. */
TDB_API TDB_NODISCARD tdb_status tdb_dataset_attr(tdb_dataset *dataset, const char *owner,
                                                  const char *key, const char *json,
                                                  tdb_dtype dtype);

/* Check and write the dataset. If a variable without a value is needed, *awaited names it: put
 * blocks that tile it, in any order, and call this again. One may be needed twice. *awaited is NULL
 * once all is written, and `awaited` may be NULL if every variable has a value. */
TDB_API TDB_NODISCARD tdb_status tdb_dataset_write(tdb_dataset *dataset,
                                                   const tdb_awaited **awaited);
TDB_API TDB_NODISCARD tdb_status tdb_dataset_put(tdb_dataset *dataset, const int64_t *start,
                                                 tdb_expr *block);
TDB_API TDB_NODISCARD tdb_status tdb_dataset_put_parcel(tdb_dataset *dataset, const int64_t *start,
                                                        const void *parcel, size_t size);

/* Accepts NULL. A dataset that fails or is closed half written is taken back; if it has already
 * extended or updated a tensor, the transaction can only be aborted. */
TDB_API void tdb_dataset_close(tdb_dataset *dataset);

/* ---- Files ---------------------------------------------------------------------------------- */

typedef enum tdb_layout {
    TDB_LAYOUT_AS_IN_FILE = 0,
    TDB_LAYOUT_DENSE = 1,
    TDB_LAYOUT_SPARSE = 2
} tdb_layout;

/* Told of each NetCDF variable in which the default fill value or a valid range made cells NaN. */
typedef bool tdb_masked_fn(void *context, const char *variable, int64_t cells);

/* Zero is the default for every field. */
typedef struct tdb_import_options {
    const char *format; /* "npy", ...; default: from the extension */
    const char *name;   /* for the file's one array; default: its own name, or the file's */
    const char *only; /* take just these arrays or groups, as in "a,b,g/", with their coordinates */
    const char *prefix; /* put before every name */
    tdb_if_exists if_exists;
    const char *append_dim; /* as a dataset's `along`, but an unlimited dimension is the default */
    int chunk_rank;
    const int64_t *chunks;
    tdb_dtype dtype;
    tdb_layout layout;
    bool raw;             /* keep the stored numbers: apply no fill value, scale or offset */
    bool coordinates;     /* a table's rows are entries: indices, then a value */
    char delimiter;       /* of a table's cells; default: detected */
    char decimal;         /* a table's decimal mark; default: detected */
    int header;           /* lines above a table's numbers; default: detected, negative for none */
    tdb_text_fn *stored;  /* told the name of each tensor that was written */
    tdb_text_fn *skipped; /* told of each part that cannot be held; without it, that is an error */
    void *context;
    const char *sample; /* AnnData, 10x: put "-" and this after the name of each cell */
    tdb_masked_fn *masked;
    tdb_join join;
    double tolerance; /* as a dataset's */
    uint64_t reserved[4];
} tdb_import_options;

/* Store the arrays of a file as a dataset; "-" is standard input and `options` may be NULL. If it
 * fails after storing any of them, the transaction can only be aborted. */
TDB_API TDB_NODISCARD tdb_status tdb_import(tdb_txn *txn, const char *path,
                                            const tdb_import_options *options);

/* tdb_import() with TDB_IF_EXISTS_APPEND for several files, which come in by their times whatever
 * their order here. `samples` has one for each file, and `begins` is told the path of each before
 * it is stored, with the context of `options`. Those three may be NULL. */
TDB_API TDB_NODISCARD tdb_status tdb_append_files(tdb_txn *txn, size_t count,
                                                  const char *const *paths,
                                                  const char *const *samples, tdb_text_fn *begins,
                                                  const tdb_import_options *options);

/* Write `count` expressions of one transaction to a file, under `names` where the format has names;
 * a single value needs none. "-" is standard output, and a NULL `format` follows the extension. The
 * file appears whole or not at all, and replaces any of that name but a store. NetCDF, HDF5 and
 * .npz files also get the values' coordinates. */
TDB_API TDB_NODISCARD tdb_status tdb_export(const char *path, const char *format, size_t count,
                                            const char *const *names, tdb_expr *const *values);

/* A group or an array of an AnnData, as its specification has them in an .h5ad file. */
typedef struct tdb_anndata_element {
    const char *path; /* "obs/kind/codes" */
    /* Its encoding-type: "dataframe", "categorical", ... An export says "nan-string-array" for
     * nullable text whose na-value is NaN. */
    const char *encoding;
    /* NULL for a group. A sparse matrix is one value. To be imported it may also be a group of
     * "data", "indices", "indptr" and "shape". */
    tdb_expr *value;
    const char *index; /* of a data frame */
    size_t count;
    const char *const *columns; /* of a data frame; or the fields of records, which are a group */
    bool ordered;               /* of a categorical */
    uint64_t reserved[4];
} tdb_anndata_element;

typedef bool tdb_anndata_fn(void *context, const tdb_anndata_element *element);

/* tdb_import() of an .h5ad file with these elements, in any order. The prefix is a group, which
 * TDB_IF_EXISTS_CLEAR drops. An entry of uns, obsm or varm is replaced with all that it held; after
 * that, a failure leaves a transaction that can only be aborted. */
TDB_API TDB_NODISCARD tdb_status tdb_import_anndata(tdb_txn *txn, size_t count,
                                                    const tdb_anndata_element *elements,
                                                    const tdb_import_options *options);

/* Visit the elements that tdb_export() would write to an .h5ad file. Their values are lazy, and
 * last as a builder's do. `obs` and `var`, unless NULL, choose cells and genes, also by names. */
TDB_API TDB_NODISCARD tdb_status tdb_export_anndata(size_t count, const char *const *names,
                                                    tdb_expr *const *values, const tdb_index *obs,
                                                    const tdb_index *var, tdb_anndata_fn *visit,
                                                    void *context);

/* The name of format `index`, counting from 0, as a static string; NULL past the last. */
TDB_API const char *tdb_format_name(size_t index);

/* Visit each file format, as "npz (.npz; several tensors)": its name, then words for people. */
TDB_API TDB_NODISCARD tdb_status tdb_format_list(tdb_text_fn *visit, void *context);

#ifdef __cplusplus
}
#endif
#endif
