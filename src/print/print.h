/* Values as text for people and scripts. */
#pragma once

#include "base/text.h"

/* One element in its shortest exact form. In JSON a complex number is [real, imaginary]. */
void tdb_element_write(tdb_text *out, tdb_dtype dtype, const void *element, tdb_style style);

/* array.c: a tensor with axes, as NumPy prints it. */
tdb_status tdb_print_array(tdb_expr *x, tdb_text *out);

/* text.c: a word in quotes, or NULL for the missing one; and a word as it is, but for controls. */
void tdb_word_write(tdb_text *out, const char *word, tdb_style style);
void tdb_word_show(tdb_text *out, const char *word);
