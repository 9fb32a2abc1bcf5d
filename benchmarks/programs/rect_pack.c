#define STB_RECT_PACK_IMPLEMENTATION
#include "common.h"
#include <stb/stb_rect_pack.h>

static stbrp_rect rects[300];
static stbrp_node nodes[512];

int main(void) {
    for (int heuristic = 0; heuristic < 2; heuristic++) {
        stbrp_context context;
        stbrp_init_target(&context, 512, 512, nodes, 512);
        stbrp_setup_heuristic(&context, heuristic);
        for (int at = 0; at < 300; at++) rects[at].w = 2 + draw(30), rects[at].h = 2 + draw(30);
        add(stbrp_pack_rects(&context, rects, 300));
        for (int at = 0; at < 300; at++) add(rects[at].x * 512 + rects[at].y);
    }
    return finish();
}
