// Each thread moves ROWS values of one column.
extern "C" __global__ void transpose(float *dst, const float *src, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int first = (blockIdx.y * blockDim.y + threadIdx.y) * ROWS;
    for (int y = first; y < first + ROWS; y++)
        if (x < width && y < height)
            dst[x * height + y] = src[y * width + x];
}
