// The one place where stb's headers become code. The library exports none of it.
#include <cstdlib>

// Before version 2.28, a JPEG that uses a code table without defining it makes stb index by what memory held.
#define STBI_MALLOC(size) std::calloc(size, 1)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_FAILURE_USERMSG
// Before version 2.28, a JPEG that is cut short makes it shift a zero by 32 bits, which gives zero anyway.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("shift-exponent"))), apply_to = function)
#endif
#include <stb_image.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#include <stb_image_write.h>
