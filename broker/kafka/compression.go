package kafka

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"
)

// thrifty leaves a batch uncompressed unless that saves an eighth. A broker unpacks every compressed batch to check
// it, and the header with the source's id lets even a batch of encrypted bodies shrink a little.
type thrifty struct{ kgo.Compressor }

func (t thrifty) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if packed, codec := t.Compressor.Compress(dst, src, flags...); len(packed) <= len(src)-len(src)/8 {
		return packed, codec
	}
	return src, kgo.CodecNone
}
