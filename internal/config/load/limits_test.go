package load

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

const (
	toAPI     = "target: {type: http, url: 'https://api.example.com'}\n"
	toBatches = "target: {type: http, url: 'https://api.example.com', batch: {}}\n"
	toTopic   = "target: {type: store, topic: out}\n"
)

func fromStore(t *testing.T, lines string) Loader {
	return inFolder(t, map[string]string{
		"conf.yml": "{timezone: UTC, schedulers: [{name: nightly, config_file: s.yml}]}",
		"s.yml":    "source: {type: store, url_ref: 'env:BUFFERBRIDGE_PG'}\ntime_windows: [{id: 1, start: '00:00', end: '24:00', rate: 5}]\n" + lines,
	})
}

func TestLimitsAndRepliesSurviveASignal(t *testing.T) {
	s := schedulerOf(t, fromStore(t, `target: {type: http, url: 'https://api.example.com', batch: {items: response.body}}
reply_topic: answers
limits:
  - {limit: 300, period: 1m, counts: requests}
  - {limit: 10000, period: 1d}
  - {name: tokens, limit: 40000, period: 1m, cost: body.max_tokens, actual: response.body.used}`))
	var described []string
	for _, l := range s.Limits {
		described = append(described, l.String())
	}
	require.Equal(t, []string{"300 requests in 1m", "10,000 messages in 24h", "40,000 tokens in 1m"}, described)
	requireRoundTrip(t, s, "limits")
}

func TestLimitsNeedRedisWhereAnotherWorkerCouldTakeOver(t *testing.T) {
	const limits = toAPI + "limits: [{limit: 300, period: 1m}]\n"
	l := fromStore(t, limits)
	require.ErrorIs(t, l.Catalog.CheckManyWorkers(schedulerOf(t, l)), config.ErrNeedsSharedLimits)
	require.NoError(t, l.Catalog.CheckManyWorkers(schedulerOf(t, fromStore(t, limits+"limits_store: {store: redis}"))))
}

func TestAWrongLimitIsRefusedWithItsFix(t *testing.T) {
	for lines, want := range map[string]string{
		toAPI + "limits: [{limit: 300}]":                                             "period: 1m",
		toAPI + "limits: [{limit: 0, period: 1m}]":                                   "whole number from 1",
		toAPI + "limits: [{limit: 1, period: 1M}]":                                   "minutes or months",
		toAPI + "limits: [{limit: 1, period: 1m}, {limit: 2, period: 60s}]":          "two limits on messages in 1m",
		toAPI + "limits: [{limit: 1, period: 1m, cost: response.body.n}]":            "there is no response yet",
		toAPI + "limits: [{limit: 1, period: 1m, cost: 2, counts: requests}]":        "a cost belongs to a message",
		toTopic + "limits: [{limit: 1, period: 1m, actual: response.body}]":          "only a target of type http",
		toBatches + "limits: [{limit: 1, period: 1m, actual: response.body}]":        "give the target's batch its items",
		toAPI + "limits: [{limit: 1, period: 1m}]\nlimits_store: {resource: vendor}": "only in Redis",
		toAPI + "limits: [{limit: 1, period: 1m, actual: body.used}]":                "the answer is response.body",
		toAPI + "limits: [{limit: 1, period: 1m, cost: '{body.n}'}]":                 "leave out the braces",
		toTopic + "reply_topic: answers":                                             "only a target of type http",
		toAPI + "reply_topic: nightly":                                               "neither the buffer nor the target",
	} {
		problems := fromStore(t, lines).Load().Problems.Errors()
		if assert.NotEmpty(t, problems, lines) {
			assert.Contains(t, problems[0].String(), want, lines)
		}
	}
}
