// The luma of a sequential Huffman JPEG, with the pixels that libjpeg-turbo gives.
//
//   count_bytes, unstuff      take the stuffed zeros and restart markers out of the scan
//   synchronise, mend         find the decoder's state at the start of each piece of 1,024 bits
//   locate_blocks             notes where each luma block starts, and sums the DC differences
//   transform                 decodes each block and takes its inverse DCT
//
// In each grid, y counts the images. Each header has its own step's reasoning.
#include "jpeg/locate.cuh"
#include "jpeg/synchronise.cuh"
#include "jpeg/transform.cuh"
#include "jpeg/unstuff.cuh"
