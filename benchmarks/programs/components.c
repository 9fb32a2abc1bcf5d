#define STBCC_GRID_COUNT_X_LOG2 6
#define STBCC_GRID_COUNT_Y_LOG2 6
#define STB_CONNECTED_COMPONENTS_IMPLEMENTATION
#include "common.h"
#include <stb/stb_connected_components.h>

static unsigned char map[64 * 64];
static stbcc_grid grid;

int main(void) {
    for (int at = 0; at < 64 * 64; at++) map[at] = draw(10) < 3;
    stbcc_init_grid(&grid, map, 64, 64);
    for (int step = 0; step < 20; step++) {
        unsigned at = draw(64 * 64), other = draw(64 * 64);
        stbcc_update_grid(&grid, at % 64, at / 64, step % 2);
        add(stbcc_query_grid_node_connection(&grid, at / 64, at % 64, other % 64, other / 64));
    }
    return finish();
}
