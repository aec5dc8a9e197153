// How product.cuh brings its operands to shared memory. A tile there is lines of kPitch bytes. With
// kTransposes it is instead a block for each chunk of depth, in which lines are neighbours.
#pragma once

template <int kLines>
constexpr int transposed_offset(u32 line, u32 k) {
  return k / kChunk * (kLines * 16 + 32) + (k % kChunk * kLines + line) * sizeof(Element);
}

// One line of an operand that is a plain matrix, or a batch of them.
template <class Accessor>
struct MatrixLine {
  using Source = Accessor;
  static constexpr int kPiece = kChunk;
  Index line, batch;
  bool exists;

  TEMPRA_INLINE int locate(const Params& p, Index k, Place& at) const {
    at = {k, line, batch};
    return exists ? valid_columns<kPiece>(k, depth(p)) : 0;
  }
};

struct WindowLine;

#if TEMPRA_SLIDES
// One window of a convolution's input. The depth runs over taps and then channels.
struct WindowLine {
  using Source = A;
  static constexpr int kPiece = lesser(kChunk, kChannels & -kChannels);
  Corner corner;
  Index first_channel;
  bool exists;

  TEMPRA_INLINE int locate(const Params& p, Index k, Place& at) const {
    at = {first_channel + Index(u32(k) % kChannels)};
    return (find_tap(p, corner, u32(k) / kChannels, at.shift) & exists & (k < depth(p))) ? kPiece : 0;
  }
};
#endif

// Fills one operand's part of a stage. With kLinesFirst neighbouring threads take neighbouring lines.
template <class Line, int kLines, bool kLinesFirst>
class Loader {
  using Source = typename Line::Source;
  static constexpr int kEach = ceil_div(kLines * kChunks, kThreads), kPiece = Line::kPiece;

  // Where whole warps take the same chunks, each such crew gets its own copy of the code. Taps are then
  // constants.
  static constexpr int kCrews =
      kLinesFirst && kLines % 32 == 0 && kThreads % kLines == 0 ? kThreads / kLines : 0;

  // Spelled so that the compiler sees what does not depend on `i`.
  static TEMPRA_INLINE int line_of(int i) {
    if (kLinesFirst)
      return kThreads % kLines == 0 ? threadIdx.x % kLines : (threadIdx.x + i * kThreads) % kLines;
    return (threadIdx.x + i * kThreads) / kChunks;
  }
  static TEMPRA_INLINE int chunk_of(int i, int crew) {
    if (kLinesFirst) return kCrews > 0 ? crew + i * kCrews : (threadIdx.x + i * kThreads) / kLines;
    return kThreads % kChunks == 0 ? threadIdx.x % kChunks : (threadIdx.x + i * kThreads) % kChunks;
  }
  static TEMPRA_INLINE bool takes(int i, int crew) {
    if (kCrews > 0) return chunk_of(i, crew) < kChunks;
    return (i + 1) * kThreads <= kLines * kChunks || threadIdx.x + i * kThreads < kLines * kChunks;
  }

 public:
  template <class MakeLine>
  TEMPRA_INLINE explicit Loader(MakeLine make_line) {
    FOR_UNROLLED (int i = 0; i < kEach; ++i) lines_[i] = make_line(line_of(i));
  }

  // With kTransposes this only starts the loads, and land() ends them.
  TEMPRA_INLINE void fill(const Params& p, char* tile, Index first) {
    if constexpr (kCrews > 1 && kStages == 1) {
      FOR_UNROLLED (int crew = 0; crew < kCrews; ++crew) {
        if (threadIdx.x / kLines == crew) fill(p, tile, 0, crew);
      }
    } else {
      fill(p, tile, first, own_crew());
    }
  }

  TEMPRA_INLINE void land(char* tile) const {
    FOR_UNROLLED (int i = 0; kTransposes && i < kEach; ++i) {
      char* to = tile + transposed_offset<kLines>(line_of(i), chunk_of(i, own_crew()) * kChunk);
      FOR_UNROLLED (int k = 0; k < kChunk; ++k) {
        if (takes(i, own_crew()))
          *reinterpret_cast<Wide<Element>*>(to + transposed_offset<kLines>(0, k)) = held_[i][k];
      }
    }
  }

 private:
  using Chunk = Vec<typename Source::Stored, kChunk>;

  static TEMPRA_INLINE int own_crew() { return kCrews > 1 ? threadIdx.x / kLines : 0; }

  TEMPRA_INLINE Chunk fetch_chunk(const Params& p, int i, Index first, int crew) const {
    Chunk chunk{};
    FOR_UNROLLED (int j = 0; j < kChunk; j += kPiece) {
      Place at;
      const int valid = lines_[i].locate(p, first + chunk_of(i, crew) * kChunk + j, at);
      const auto piece = fetch<Source, kPiece>(p, at, takes(i, crew) ? valid : 0);
      FOR_UNROLLED (int e = 0; e < kPiece; ++e) chunk.put(j + e, piece.stored(e));
    }
    return chunk;
  }

  TEMPRA_INLINE void fill(const Params& p, char* tile, Index first, int crew) {
    const auto place_of = [&](int i) { return tile + line_of(i) * kPitch + chunk_of(i, crew) * 16; };
    if constexpr (kTransposes) {
      FOR_UNROLLED (int i = 0; i < kEach; ++i) held_[i] = fetch_chunk(p, i, first, crew);
    } else if constexpr (kCopiesAsync<Source, Element> && kPiece == kChunk) {
      FOR_UNROLLED (int i = 0; i < kEach; ++i) {
        Place at;
        const bool valid = lines_[i].locate(p, first + chunk_of(i, crew) * kChunk, at) > 0;
        if (takes(i, crew)) copy_async<Source>(p, place_of(i), at, valid);
      }
    } else {
      // Many loads go out before the first store, which the compiler would not move them across.
      constexpr int kBatch = greater(1, 64 / kChunk);
      FOR_UNROLLED (int start = 0; start < kEach; start += kBatch) {
        Chunk chunks[kBatch];
        FOR_UNROLLED (int i = start; i < lesser(start + kBatch, kEach); ++i)
          chunks[i - start] = fetch_chunk(p, i, first, crew);
        FOR_UNROLLED (int i = start; i < lesser(start + kBatch, kEach); ++i) {
          if (takes(i, crew))
            *reinterpret_cast<Vec<Element, kChunk>*>(place_of(i)) = restored<Element>(chunks[i - start]);
        }
      }
    }
  }

  Line lines_[kEach];
  Chunk held_[kTransposes ? kEach : 1];
};
