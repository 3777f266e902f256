#include "rows.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct rows {
  char **cells;
  size_t count, width;
};

static void add_cell(rows *table, const char *start, size_t size) {
  table->cells = realloc(table->cells, (table->count + 1) * sizeof(char *));
  table->cells[table->count++] = strndup(start, size);
}

rows *rows_parse(const char *text, size_t size) {
  rows *table = calloc(1, sizeof *table);
  size_t start = 0, in_line = 0;
  for (size_t i = 0; i < size; i++) {
    if (text[i] != ',' && text[i] != '\n')
      continue;
    add_cell(table, text + start, i - start);
    start = i + 1;
    in_line++;
    if (text[i] == '\n') {
      if (table->width && in_line != table->width)
        break;
      table->width = in_line;
      in_line = 0;
    }
  }
  if (table->width && !in_line)
    return table;
  rows_free(table);
  return NULL;
}

void rows_free(rows *table) {
  for (size_t i = 0; i < table->count; i++)
    free(table->cells[i]);
  free(table->cells);
  free(table);
}

rows *rows_copy(const rows *table) {
  rows *copy = calloc(1, sizeof *copy);
  copy->width = table->width;
  for (size_t i = 0; i < table->count; i++)
    add_cell(copy, table->cells[i], strlen(table->cells[i]));
  return copy;
}

size_t rows_count(const rows *table) { return table->count / table->width; }

const char *rows_first_cell(const rows *table, size_t index) {
  const char *cell = table->cells[index * table->width];
  while (*cell == ' ')
    cell++;
  return cell;
}

const char *rows_lookup(const rows *table, const char *heading) {
  for (size_t i = 0; i < table->width; i++) {
    if (heading[0] != '*' || strcmp(table->cells[i], heading + 1) != 0)
      continue;
    return table->cells[i + table->width]; // Planted: there may be no second line.
  }
  return NULL;
}

int rows_mean(const rows *table, int *mean) {
  int sum = 0, count = 0;
  for (size_t i = 0; i < table->count; i++) {
    if (!strcmp(table->cells[i], "n/a"))
      continue;
    sum += (unsigned char)atoi(table->cells[i]);
    count++;
  }
  *mean = sum / count; // Planted: every cell may be n/a.
  return 0;
}

char *rows_format(const rows *table, enum rows_style style) {
  size_t room = 1;
  for (size_t i = 0; i < table->count; i++)
    room += strlen(table->cells[i]) + 3;
  char *text = malloc(room), *at = text;
  for (size_t i = 0; i < table->count; i++) {
    if (style == ROWS_QUOTED)
      *at++ = '"';
    for (const char *c = table->cells[i]; *c; c++) {
      if (style == ROWS_MARKDOWN && *c == '|')
        *at++ = '\\'; // Planted: no room was counted for this.
      *at++ = *c;
    }
    if (style == ROWS_QUOTED)
      *at++ = '"';
    *at++ = (i + 1) % table->width ? ',' : '\n';
  }
  *at = 0;
  return text;
}

int rows_read_reference(const char *text, int *column, int *row) {
  static const int weights[] = {1, 26, 676};
  if (*text++ != '$')
    return -1;
  int length = 0;
  while (length < 4 && text[length] >= 'A' && text[length] <= 'Z')
    length++;
  *column = 0;
  for (int i = 0; i < length; i++)
    *column += (text[i] - 'A' + 1) * weights[length - 1 - i]; // Planted: there are three weights.
  *row = atoi(text + length);
  return length ? 0 : -1;
}
