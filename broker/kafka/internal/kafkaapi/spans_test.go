package kafkaapi

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

func TestFinishedRecordsAreStoredAsTheyAlwaysWere(t *testing.T) {
	// The runs are 1, 2, 3 and 1,000: 1 010 011 0000000001111101000.
	const stored = `{"bufferbridge":1,"cluster":"c","offset":10,"epoch":2,"kept":true,"finished_epoch":3,"finished":"pgD6AA"}`
	layout := Layout{Cluster: "c"}
	b := Bookmark{Offset: 10, Epoch: 2, Kept: true, Finished: Spans{{11, 13}, {16, 1016}}, FinishedEpoch: 3}
	require.Equal(t, stored, layout.Metadata(b))
	require.Equal(t, b, layout.Bookmark(10, -1, stored))
	require.Empty(t, layout.Bookmark(9, -1, stored).Finished, "another tool moved the offset")

	for _, damaged := range []string{"pgD6", "!", "gA", strings.Repeat("A", 12) + strings.Repeat("/", 16)} {
		require.Empty(t, parseSpans(damaged, 10), damaged)
	}
}

func TestTheFullestBookmarkFitsKafkasDefaultLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	layout := Layout{Cluster: strings.Repeat("c", 100), ID: kadm.TopicID{1}}
	for _, longest := range []int64{1, 3, 100, 1 << 40} {
		b := Bookmark{Offset: 1 << 61, Epoch: math.MaxInt32, FinishedEpoch: math.MaxInt32, EndFound: new(int64(math.MaxInt64))}
		for end := b.Offset; len(b.Finished) < FinishedBits; end = b.Finished[len(b.Finished)-1].To {
			from := end + 1 + random.Int64N(longest)
			b.Finished = b.Finished.With(Span{From: from, To: from + 1 + random.Int64N(longest)})
		}
		b.Finished = b.Finished.Fitting(b.Offset, FinishedBits)
		text := layout.Metadata(b)
		require.InDelta(t, 4000, len(text), 96)
		require.Equal(t, b, layout.Bookmark(b.Offset, -1, text))
	}
}

func TestFinishedRecordsAreNeitherWaitingNorLost(t *testing.T) {
	e := Extent{Start: 14, StableEnd: 30, End: 30, Committed: Bookmark{Offset: 10, Finished: Spans{{11, 13}, {16, 25}}}}
	require.EqualValues(t, 2, e.Lost())
	require.EqualValues(t, 2+5, e.Waiting())
}
