/* Inputs and a checksum for the drivers, each of which gives one library some work. */
#include <stdio.h>

static unsigned state = 1, checksum;

static unsigned draw(unsigned below) {
    state = state * 1664525u + 1013904223u;
    return (state >> 8) % below;
}

static void add(unsigned value) { checksum = checksum * 31 + value; }

static int finish(void) { return printf("%u\n", checksum) < 0; }

/* Runs, gradients and jumps, in RGBA. */
static void paint(unsigned char *pixels, int count) {
    for (int at = 4; at < 4 * count; at += 4) {
        unsigned step = 1u << draw(4) * draw(3);
        for (int c = 0; c < 3; c++) pixels[at + c] = pixels[at + c - 4] + draw(step);
        pixels[at + 3] = 255;
    }
}
