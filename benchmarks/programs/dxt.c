#define STB_DXT_IMPLEMENTATION
#include "common.h"
#include <string.h>
#include <stb/stb_dxt.h>

static unsigned char pixels[64 * 64 * 4];

int main(void) {
    unsigned char block[16];
    paint(pixels, 64 * 64);
    for (int at = 0; at < 256 * 3; at++) {
        stb_compress_dxt_block(block, pixels + at % 256 * 64, at % 2, at % 3 ? 0 : STB_DXT_HIGHQUAL);
        for (int byte = 0; byte < 8; byte++) add(block[byte]);
    }
    return finish();
}
