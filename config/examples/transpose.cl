__kernel void transpose(__global float *dst, __global const float *src, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x < width && y < height)
        dst[x * height + y] = src[y * width + x];
}
