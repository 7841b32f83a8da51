package desk

import (
	"context"
	"errors"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/server/login"
)

type findRequest struct {
	Scheduler string `json:"scheduler"`
	Nonce     string `json:"nonce"`
	// Text is a key or an id.
	Text string `json:"text"`
}

type findings struct {
	Found   []finding `json:"found"`
	Remarks []string  `json:"remarks"`
}

type finding struct {
	State    broker.State `json:"state"`
	SourceID string       `json:"source_id"`
	Place    string       `json:"place"`
	Detail   string       `json:"detail"`
}

func (d *Desk) find(ctx context.Context, _ login.User, r findRequest) (findings, error) {
	text := strings.TrimSpace(r.Text)
	if text == "" {
		return findings{}, errors.New("give a key or an id")
	}
	return d.searches.get(ctx, r, func(ctx context.Context, count func()) (findings, error) {
		return withSubject(ctx, d, r.Scheduler, func(s control.Subject) (shown findings, _ error) {
			query := broker.Query{Key: text, Limit: inspect.UsualScan, Progress: func(string, int64, int64) { count() }}
			found, err := s.Find(ctx, d.Worker, query)
			if err == nil && len(found.Found) == 0 {
				query.Key, query.SourceID = "", text
				found, err = s.Find(ctx, d.Worker, query)
			}
			for _, m := range found.Found {
				shown.Found = append(shown.Found, finding{m.State, m.SourceID, m.Place, control.DescribeMatch(m, clockOf(s.Scheduler))})
			}
			if len(found.Found) == 0 {
				shown.Remarks = []string{control.DescribeNoMatch(found)}
			}
			shown.Remarks = append(shown.Remarks, found.Remarks()...)
			return shown, err
		})
	})
}

type keysRequest struct {
	Scheduler string `json:"scheduler"`
}

const keysListed = 20

// listKeys gives each key as it would be typed, so that it comes back whole even if it is not text.
func (d *Desk) listKeys(ctx context.Context, _ login.User, r keysRequest) (driver.KeyList, error) {
	return withSubject(ctx, d, r.Scheduler, func(s control.Subject) (driver.KeyList, error) {
		steerer, err := s.Steerer()
		if err != nil {
			return driver.KeyList{}, err
		}
		list, err := steerer.ListKeys(ctx, keysListed)
		for _, keys := range [][]driver.KeyStanding{list.Held, list.Largest, list.Oldest} {
			for i := range keys {
				keys[i].Key = lookup.Typed(keys[i].Key)
			}
		}
		return list, err
	})
}
