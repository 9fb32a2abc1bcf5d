#define STB_PERLIN_IMPLEMENTATION
#include "common.h"
#include <stb/stb_perlin.h>

int main(void) {
    for (int point = 0; point < 1000; point++) {
        float x = draw(4096) / 64.0f, y = draw(4096) / 64.0f, z = draw(4096) / 64.0f;
        add((int)(16 * stb_perlin_fbm_noise3(x, y, z, 2, 0.5f, 4)));
        add((int)(16 * stb_perlin_ridge_noise3(x, y, z, 2, 0.5f, 1, 4)));
    }
    return finish();
}
