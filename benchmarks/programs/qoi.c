#define QOI_IMPLEMENTATION
#define QOI_NO_STDIO
#include "common.h"
#include <qoi.h>

static unsigned char pixels[64 * 64 * 4];

int main(void) {
    paint(pixels, 64 * 64);
    for (int pass = 0; pass < 8; pass++) {
        qoi_desc image = {64, 64, 3 + pass % 2, QOI_SRGB};
        int size;
        void *packed = qoi_encode(pixels, &image, &size);
        unsigned char *unpacked = qoi_decode(packed, size, &image, 0);
        add(size);
        for (int at = pass; at < 64 * 64 * 3; at += 61) add(unpacked[at]);
    }
    return finish();
}
