package broker

import (
	"context"
	"io"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
)

type ableSource struct {
	Source
	Opener
	Preparer
	Lender
	Sharer
	Replier
	Keeper
	FaultReporter
	Diverter
	Redriver
	DeadLetterStore
	Searcher
	Seeker
	SeekPlanner
}

type ableSink struct {
	BatchSink
	Opener
	io.Closer
	Requester
	Router
	LimitedSink
}

// Send settles which of the interfaces above provides it.
func (ableSink) Send(context.Context, *Message) (string, error) { return "", nil }

func TestPlainOrMissingEndsHaveNoAbilities(t *testing.T) {
	require.Zero(t, AbilitiesOf(nil, nil))
	require.Zero(t, AbilitiesOf(struct{ Source }{}, SinkFunc(nil)))
}

func TestANilPointerShowsEveryAbilityOfItsType(t *testing.T) {
	abilities := reflect.ValueOf(AbilitiesOf((*ableSource)(nil), (*ableSink)(nil)))
	for i := range abilities.NumField() {
		require.False(t, abilities.Field(i).IsNil(), abilities.Type().Field(i).Name)
	}
}

func TestEachEndHasItsOwnOpener(t *testing.T) {
	require.Zero(t, AbilitiesOf(ableSource{}, nil).SinkOpener)
	require.Zero(t, AbilitiesOf(nil, ableSink{}).SourceOpener)
}
