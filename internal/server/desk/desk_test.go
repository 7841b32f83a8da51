package desk

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/server/login"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestScansAreSharedBoundedAndEndWhenAbandoned(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var ss scans[int]
		ended := make(chan struct{}, maxScans)
		endless := func(ctx context.Context, count func()) (int, error) {
			count()
			<-ctx.Done()
			ended <- struct{}{}
			return 0, ctx.Err()
		}
		for question := range 2 * maxScans {
			_, err := ss.get(t.Context(), question%maxScans, endless)
			require.Equal(t, pendingError(1), err)
		}
		_, err := ss.get(t.Context(), "another", endless)
		require.ErrorIs(t, err, errBusy)
		time.Sleep(abandonedAfter + time.Second)
		require.Len(t, ended, maxScans)

		runs := 0
		quick := func(context.Context, func()) (int, error) {
			runs++
			return runs, nil
		}
		for _, question := range []int{1, 2, 3, 4, 1, 5, 1} {
			answer, err := ss.get(t.Context(), question, quick)
			require.NoError(t, err)
			require.Equal(t, question, answer)
		}
		time.Sleep(keptFor + time.Second)
		answer, _ := ss.get(t.Context(), 1, quick)
		require.Equal(t, 6, answer, "what has been read does not stay")
	})
}

type letterSource struct {
	broker.Source
	broker.DeadLetterStore
	letters []broker.DeadLetter
}

func (s letterSource) ReadDeadLetters(_ context.Context, visit func(*broker.DeadLetter)) (broker.Coverage, error) {
	for i := range s.letters {
		visit(&s.letters[i])
	}
	return broker.Coverage{}, nil
}

func TestPagingReachesEveryLetterOnce(t *testing.T) {
	for _, perInstant := range []int{1, 7, 100, 450} {
		var source letterSource
		for i := range 450 {
			letter := broker.DeadLetter{At: time.Unix(int64(1e9+i/perInstant), 0), Reason: "refused"}
			letter.ID = fmt.Sprint(i)
			source.letters = append(source.letters, letter)
		}
		seen := make(map[string]int)
		for next := (&lettersRequest{}); next != nil; {
			letters, err := inspect.ListLetters(t.Context(), source, next.listing())
			require.NoError(t, err)
			var page lettersPage
			page.turnTo(*next, letters.Causes[0])
			for _, letter := range page.Letters {
				seen[letter.SourceID]++
				require.Equal(t, 1, seen[letter.SourceID], "with %d in an instant", perInstant)
			}
			next = page.Next
		}
		require.Len(t, seen, 450, "with %d in an instant", perInstant)
	}
}

func TestNothingIsDoneWithoutAReasonAndACount(t *testing.T) {
	reasoned := workflows.Control{Reason: "why not"}
	for want, o := range map[string]order{
		"give a reason":     {Action: "pause", Control: workflows.Control{Reason: " "}},
		"must be counted":   {Action: "discard", Control: reasoned},
		"be counted first":  {Action: "cancel", Where: "true", Control: reasoned},
		"or an expression":  {Action: "cancel", Through: 1, Control: reasoned},
		"there is no":       {Action: "stop", Control: reasoned},
		"with its unit":     {Action: "pause", For: "30", Control: reasoned},
		"give a rate above": {Action: "override", For: "1 H 30 min", Control: reasoned},
		"give a key;":       {Action: "resume_key", Control: reasoned},
	} {
		_, err := new(Desk).do(t.Context(), login.User{}, o)
		require.ErrorContains(t, err, want)
	}
}

func TestAKeyComesBackWholeAndABodyIsText(t *testing.T) {
	for _, key := range []string{"", "acme", " a", `"a"`, "1.0", "\xff\x00", "\u202eb", "<b>"} {
		require.Equal(t, key, *order{Key: lookup.Typed(key)}.selection().Key)
	}
	require.Equal(t, "body.a == 'b'", order{Where: "body.a == ‘b’"}.selection().Where)
	require.Equal(t, `body.a == "it’s"`, order{Where: `body.a == "it’s"`}.selection().Where)
	require.Equal(t, "<b>é", asText([]byte("<b>é")))
	require.Contains(t, asText([]byte("\xff\x01")), "ff 01")
	require.Len(t, asText(make([]byte, 4<<20)), longestShown+len("…"))
}
