#include "common.h"
#include <jsmn.h>

static char text[8000];
static jsmntok_t tokens[2000];

int main(void) {
    int size = sprintf(text, "[");
    for (int row = 0; row < 40; row++)
        size += sprintf(text + size, "{\"id\": %u, \"name\": \"caf\\u00e9 number\\t%d\", "
                        "\"tags\": [true, null, -1.5e3]},\n", draw(100000), row);
    size += sprintf(text + size, "0]");
    for (int pass = 0; pass < 12; pass++) {
        jsmn_parser parser;
        jsmn_init(&parser);
        int count = jsmn_parse(&parser, text, size, pass % 3 ? tokens : NULL, 2000);
        for (int at = 0; at < count; at += 7) add(tokens[at].end + tokens[at].size);
    }
    return finish();
}
