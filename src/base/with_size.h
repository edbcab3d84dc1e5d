#pragma once

/* Run `statement` with SIZE a constant, so that its copies of elements are single moves. */
#define TDB_WITH_SIZE(size, statement) \
    switch (size) {                    \
    case 1: {                          \
        enum { SIZE = 1 };             \
        statement;                     \
    } break;                           \
    case 2: {                          \
        enum { SIZE = 2 };             \
        statement;                     \
    } break;                           \
    case 4: {                          \
        enum { SIZE = 4 };             \
        statement;                     \
    } break;                           \
    case 8: {                          \
        enum { SIZE = 8 };             \
        statement;                     \
    } break;                           \
    default: {                         \
        enum { SIZE = 16 };            \
        statement;                     \
    } break;                           \
    }
