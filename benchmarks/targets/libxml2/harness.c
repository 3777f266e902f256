/* Parse one XML document from memory. External entities are never loaded. */
#include <libxml/parser.h>
#include <stdint.h>
static void quiet(void *c, const char *m, ...) { (void)c, (void)m; }
static xmlParserInputPtr refuse(const char *u, const char *i, xmlParserCtxtPtr c) {
  (void)u, (void)i, (void)c;
  return NULL;
}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size > 1 << 20)
    return 0;
  xmlSetGenericErrorFunc(NULL, quiet);
  xmlSetExternalEntityLoader(refuse);
  xmlFreeDoc(xmlReadMemory((const char *)data, (int)size, "in.xml", NULL,
                           XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING));
  xmlResetLastError();
  return 0;
}
