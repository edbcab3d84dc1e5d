/* The format that this library writes; docs/format.md is its specification. */
#pragma once

enum { TDB_FORMAT_VERSION = 2 };
