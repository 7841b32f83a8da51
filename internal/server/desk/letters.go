package desk

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/server/login"
)

// One reading of all the letters, called a census, counts each cause and keeps its newest letters. So turning a page or
// opening a letter needs no second reading, which takes seconds among a million.
const (
	lettersPerPage = 20
	lettersKept    = 100
	longestKept    = 2 << 10
	// longestShown is of a body, an answer or a key.
	longestShown = 256 << 10
)

// census names one reading.
type census struct {
	Scheduler string `json:"scheduler"`
	Nonce     string `json:"nonce"`
	// Before is set to go on past the letters that an earlier census has kept.
	Before inspect.Mark `json:"before,omitzero"`
}

func (c census) listing() inspect.Listing {
	return inspect.Listing{Limit: lettersKept, Before: c.Before, ByCause: true, Bodies: true, LongestBody: longestKept}
}

func (d *Desk) take(ctx context.Context, c census) (inspect.Letters, error) {
	return d.censuses.get(ctx, c, func(ctx context.Context, count func()) (inspect.Letters, error) {
		listing := c.listing()
		listing.Progress = count
		return d.readLetters(ctx, c.Scheduler, listing)
	})
}

func (d *Desk) readLetters(ctx context.Context, scheduler string, listing inspect.Listing) (inspect.Letters, error) {
	return withSubject(ctx, d, scheduler, func(s control.Subject) (inspect.Letters, error) {
		return inspect.ListLetters(ctx, s.Source, listing)
	})
}

type lettersRequest struct {
	census
	// Cause is empty for the causes alone. Offset is where its page begins among the letters that are kept.
	Cause  string `json:"cause"`
	Offset uint   `json:"offset"`
}

// lettersPage is for viewers too, so it has no key, body or answer.
type lettersPage struct {
	Summary string      `json:"summary"`
	Remarks []string    `json:"remarks"`
	Causes  []causeLine `json:"causes"`
	Letters []heading   `json:"letters"`
	// Next asks for the following page. It is nil on the last.
	Next *lettersRequest `json:"next,omitempty"`
}

type causeLine struct {
	inspect.Cause
	// Choice is nil for the line that sums up several causes.
	Choice *broker.Choice `json:"choice,omitempty"`
}

type heading struct {
	At       time.Time `json:"time"`
	SourceID string    `json:"source_id"`
	Size     int       `json:"size"`
	Reason   string    `json:"reason"`
	Unfit    bool      `json:"unfit"`
}

func (d *Desk) listLetters(ctx context.Context, _ login.User, r lettersRequest) (lettersPage, error) {
	letters, err := d.take(ctx, r.census)
	page := lettersPage{Summary: letters.Summary(), Remarks: letters.Remarks()}
	for _, cause := range letters.Causes {
		line := causeLine{Cause: cause}
		if cause.Cause != inspect.OtherCauses {
			const longestChoice = 900
			line.Choice = &broker.Choice{Cause: strings.TrimSuffix(report.Shorten(cause.Cause, longestChoice), "…")}
		}
		page.Causes = append(page.Causes, line)
		if cause.Cause == r.Cause {
			page.turnTo(r, cause)
		}
	}
	return page, err
}

func (p *lettersPage) turnTo(r lettersRequest, cause inspect.Cause) {
	rest := cause.Listed[min(r.Offset, uint(len(cause.Listed))):]
	for _, l := range rest[:min(len(rest), lettersPerPage)] {
		p.Letters = append(p.Letters, heading{At: l.At, SourceID: l.SourceID, Size: l.Size, Reason: l.Reason, Unfit: l.Unfit})
	}
	switch {
	case len(rest) > lettersPerPage:
		r.Offset += lettersPerPage
		p.Next = &r
	case len(rest) > 0 && cause.Letters > int64(len(cause.Listed)):
		r.Offset = 0
		r.Before = rest[len(rest)-1].Mark()
		p.Next = &r
	}
}

type letterRequest struct {
	census
	SourceID string    `json:"source_id"`
	At       time.Time `json:"time"`
}

// opened is what only an operator may see of a letter.
type opened struct {
	Keys   []string `json:"keys"`
	Body   string   `json:"body"`
	Answer string   `json:"answer"`
}

var errLetterGone = errors.New("that letter no longer waits")

func (d *Desk) openLetter(ctx context.Context, user login.User, r letterRequest) (opened, error) {
	letter, err := d.letters.get(ctx, r, func(ctx context.Context, count func()) (opened, error) {
		if letter, ok := d.kept(r); ok {
			return open(letter), nil
		}
		choice := broker.Choice{SourceID: r.SourceID, Since: r.At, Until: r.At}
		found, err := d.readLetters(ctx, r.Scheduler, inspect.Listing{Choice: choice, OnlyItsTime: true, Limit: 1, Bodies: true, Progress: count})
		if err != nil {
			return opened{}, err
		}
		if len(found.Letters) == 0 {
			return opened{}, errLetterGone
		}
		return open(found.Letters[0]), nil
	})
	if err == nil {
		d.Log.Info("a dead letter was opened on the page", "user", user.Name, "scheduler", r.Scheduler, "source_id", r.SourceID)
	}
	return letter, err
}

// kept reports false unless the census has the letter with its body.
func (d *Desk) kept(r letterRequest) (inspect.Letter, bool) {
	for _, cause := range d.censuses.known(r.census).Causes {
		i := slices.IndexFunc(cause.Listed, func(l inspect.Letter) bool { return l.SourceID == r.SourceID && l.At.Equal(r.At) })
		if i >= 0 {
			return cause.Listed[i], cause.Listed[i].Body != nil
		}
	}
	return inspect.Letter{}, false
}

func open(l inspect.Letter) opened {
	return opened{Keys: typedKeys(l.Keys), Body: asText(l.Body), Answer: asText(l.Answer)}
}

func typedKeys(keys []string) []string {
	typed := make([]string, len(keys))
	for i, key := range keys {
		typed[i] = report.Shorten(lookup.Typed(key), longestShown)
	}
	return typed
}

// asText shows bytes that are not text in hexadecimal.
func asText(data []byte) string {
	if utf8.Valid(data) {
		return report.Shorten(string(data), longestShown)
	}
	return report.Shorten(hex.Dump(data[:min(len(data), longestShown)]), longestShown)
}
