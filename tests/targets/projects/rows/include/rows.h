// A table of comma-separated values. Four of its functions have a planted bug.
#pragma once
#include <stddef.h>

typedef struct rows rows;
enum rows_style { ROWS_PLAIN, ROWS_QUOTED, ROWS_MARKDOWN };

// Returns NULL if the lines differ in their number of cells.
rows *rows_parse(const char *text, size_t size);
void rows_free(rows *table);
rows *rows_copy(const rows *table);

size_t rows_count(const rows *table);
// The index must be less than rows_count().
const char *rows_first_cell(const rows *table, size_t index);
// Returns NULL if there is no such heading.
const char *rows_lookup(const rows *table, const char *heading);
int rows_mean(const rows *table, int *mean);
// The caller frees the result.
char *rows_format(const rows *table, enum rows_style style);

// Reads a reference such as B12. Returns 0 on success.
int rows_read_reference(const char *text, int *column, int *row);
