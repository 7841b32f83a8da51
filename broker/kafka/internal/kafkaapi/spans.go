package kafkaapi

import (
	"encoding/base64"
	"math/bits"
	"slices"
)

// Span is the offsets from From up to To, without To.
type Span struct{ From, To int64 }

// Spans is a set of offsets. Its spans are in order, and none is empty or touches another.
type Spans []Span

// With appends a span that begins no earlier than the last one ends.
func (s Spans) With(span Span) Spans {
	last := len(s) - 1
	switch {
	case span.From >= span.To:
		return s
	case last >= 0 && s[last].To == span.From:
		s[last].To = span.To
		return s
	default:
		return append(s, span)
	}
}

// Around returns the span that contains an offset, if there is one.
func (s Spans) Around(offset int64) (Span, bool) {
	i, found := slices.BinarySearchFunc(s, offset, func(span Span, offset int64) int {
		switch {
		case span.To <= offset:
			return -1
		case span.From > offset:
			return 1
		default:
			return 0
		}
	})
	if !found {
		return Span{}, false
	}
	return s[i], true
}

// Contains reports whether the set has an offset.
func (s Spans) Contains(offset int64) bool {
	_, found := s.Around(offset)
	return found
}

// Missing counts the offsets from from up to to that the set does not have.
func (s Spans) Missing(from, to int64) int64 {
	missing := max(to-from, 0)
	for _, span := range s {
		missing -= max(min(span.To, to)-max(span.From, from), 0)
	}
	return missing
}

// The text of a set is a stored format. Starting at a base offset, it gives in turn the length of a run of offsets that
// are not in the set, and of a run that are. Each length is in Elias's gamma code: as many zero bits as its binary form
// has digits after the first, and then that form. The bits are packed from the top of each byte, and written in base64.
//
// A bitmap would be full after 22,000 offsets, and a list of numbers after some hundreds of gaps. This code takes at
// most half as much again as a bitmap, and a run of any length takes a few bytes.

// RunBits returns the size of a run's length in the text. A run of no offsets takes none.
func RunBits(length int64) int {
	if length <= 0 {
		return 0
	}
	return 2*bits.Len64(uint64(length)) - 1
}

// Fitting returns as many of the first spans as take no more than room bits. They must begin after base.
func (s Spans) Fitting(base int64, room int) Spans {
	for i, span := range s {
		room -= RunBits(span.From-base) + RunBits(span.To-span.From)
		if room < 0 {
			return s[:i]
		}
		base = span.To
	}
	return s
}

// text encodes spans that begin after base.
func (s Spans) text(base int64) string {
	var packed []byte
	written := 0
	for _, span := range s {
		for _, length := range []int64{span.From - base, span.To - span.From} {
			for digit := RunBits(length) - 1; digit >= 0; digit-- {
				if written%8 == 0 {
					packed = append(packed, 0)
				}
				if length>>digit&1 == 1 {
					packed[written/8] |= 0x80 >> (written % 8)
				}
				written++
			}
		}
		base = span.To
	}
	return base64.RawStdEncoding.EncodeToString(packed)
}

// parseSpans undoes text. It returns no spans for a text that is damaged, so that records are repeated and not skipped.
func parseSpans(text string, base int64) (spans Spans) {
	packed, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil
	}
	var (
		length        int64
		zeros, digits int
		edges         []int64
	)
	for i := range 8 * len(packed) {
		length = length<<1 | int64(packed[i/8]>>(7-i%8)&1)
		if length == 0 {
			zeros++
			continue
		}
		digits++
		if digits <= zeros {
			continue
		}
		if digits > 62 || base+length < base {
			return nil
		}
		base += length
		edges = append(edges, base)
		length, zeros, digits = 0, 0, 0
	}
	if length != 0 || len(edges)%2 != 0 {
		return nil
	}
	for pair := range slices.Chunk(edges, 2) {
		spans = append(spans, Span{From: pair[0], To: pair[1]})
	}
	return spans
}
