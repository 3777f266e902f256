#include "config.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME = 32, MAX_SETTINGS = 64, MAX_DEPTH = 16 };

struct setting {
  char name[MAX_NAME];
  char *text;      // null for a number or a list
  unsigned number; // for a list, its length
};

struct parser {
  const char *at, *end;
  int depth, count;
  struct setting settings[MAX_SETTINGS];
};

static int peek(struct parser *p) {
  while (p->at < p->end && *p->at == ' ')
    p->at++;
  return p->at < p->end ? (unsigned char)*p->at : 0;
}

static bool accept(struct parser *p, char wanted) {
  bool found = peek(p) == wanted;
  p->at += found;
  return found;
}

static bool read_name(struct parser *p, char name[MAX_NAME]) {
  int size = 0;
  for (peek(p); p->at < p->end && isalpha((unsigned char)*p->at) && size < MAX_NAME - 1;)
    name[size++] = *p->at++;
  name[size] = 0;
  return size > 0;
}

static struct setting *find_setting(struct parser *p, const char *name) {
  for (int i = p->count - 1; i >= 0; i--)
    if (strcmp(p->settings[i].name, name) == 0)
      return &p->settings[i];
  return NULL;
}

// Bug: an escape is taken to be six characters long, but the digits may stop early.
static char *read_string(struct parser *p) {
  const char *close = memchr(p->at, '"', (size_t)(p->end - p->at));
  char *text = close ? malloc((size_t)(close - p->at) + 1) : NULL;
  if (!text)
    return NULL;
  char *out = text;
  while (p->at < close) {
    if (p->at[0] != '\\' || p->at[1] != 'u') {
      *out++ = *p->at++;
      continue;
    }
    unsigned code = 0;
    for (p->at += 2; isxdigit((unsigned char)*p->at); p->at++)
      code = code * 16 + (*p->at & 15) + (*p->at > '9' ? 9 : 0);
    *out++ = (char)(0xe0 | (code >> 12 & 15));
    *out++ = (char)(0x80 | (code >> 6 & 63));
    *out++ = (char)(0x80 | (code & 63));
  }
  *out = 0;
  p->at++;
  return text;
}

static bool read_sum(struct parser *p, unsigned *sum);

static bool read_factor(struct parser *p, unsigned *value) {
  if (accept(p, '(')) {
    bool valid = ++p->depth < MAX_DEPTH && read_sum(p, value) && accept(p, ')');
    p->depth--;
    return valid;
  }
  bool valid = isdigit(peek(p));
  for (*value = 0; p->at < p->end && isdigit((unsigned char)*p->at); p->at++)
    *value = *value * 10 + (unsigned)(*p->at - '0');
  return valid;
}

// Bug: division checks its divisor, but the remainder does not.
static bool read_product(struct parser *p, unsigned *product) {
  bool valid = read_factor(p, product);
  for (unsigned factor = 0; valid;) {
    if (accept(p, '*') && (valid = read_factor(p, &factor)))
      *product *= factor;
    else if (accept(p, '/') && (valid = read_factor(p, &factor) && factor))
      *product /= factor;
    else if (accept(p, '%') && (valid = read_factor(p, &factor)))
      *product %= factor;
    else
      break;
  }
  return valid;
}

static bool read_sum(struct parser *p, unsigned *sum) {
  bool valid = read_product(p, sum);
  for (unsigned term = 0; valid && accept(p, '+'); *sum += term)
    valid = read_product(p, &term);
  return valid;
}

// Bug: nothing limits the depth of lists to the size of `lengths`.
static bool read_list(struct parser *p, unsigned *length) {
  unsigned lengths[MAX_DEPTH] = {0}, item = 0;
  for (int depth = 0; depth >= 0;) {
    if (accept(p, '['))
      lengths[++depth] = 0;
    else if (accept(p, ']'))
      *length = lengths[depth--];
    else if (read_sum(p, &item))
      lengths[depth]++;
    else if (!accept(p, ','))
      return false;
  }
  return true;
}

static bool read_reference(struct parser *p, struct setting *setting) {
  char name[MAX_NAME];
  const struct setting *other = read_name(p, name) ? find_setting(p, name) : NULL;
  if (other) {
    setting->number = other->number;
    setting->text = other->text ? strdup(other->text) : NULL;
  }
  return other;
}

static bool read_value(struct parser *p, struct setting *setting) {
  if (accept(p, '"'))
    return (setting->text = read_string(p));
  if (accept(p, '['))
    return read_list(p, &setting->number);
  if (accept(p, '$'))
    return read_reference(p, setting);
  return read_sum(p, &setting->number);
}

// Bug: the freed text stays in its place, and is freed again at the end.
static bool read_unset(struct parser *p) {
  char name[MAX_NAME];
  struct setting *setting = read_name(p, name) ? find_setting(p, name) : NULL;
  if (setting) {
    setting->name[0] = 0;
    free(setting->text);
  }
  return setting;
}

static bool read_line(struct parser *p) {
  struct setting setting = {0};
  if (accept(p, '['))
    return read_name(p, setting.name) && accept(p, ']');
  if (!read_name(p, setting.name))
    return true;
  if (strcmp(setting.name, "unset") == 0)
    return read_unset(p);
  if (p->count == MAX_SETTINGS || !accept(p, '=') || !read_value(p, &setting))
    return false;
  p->settings[p->count++] = setting;
  return true;
}

bool config_check(const char *text, size_t size) {
  struct parser p = {.at = text, .end = text + size};
  bool valid = true;
  while (valid && p.at < p.end)
    valid = read_line(&p) && (accept(&p, '\n') || p.at == p.end);
  for (int i = 0; i < p.count; i++)
    free(p.settings[i].text);
  return valid;
}
