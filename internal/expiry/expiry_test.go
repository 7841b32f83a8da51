package expiry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

func policy(t *testing.T, scheduler string, e config.Expiry) Policy {
	t.Helper()
	p, err := New(&config.Scheduler{Name: scheduler, Expiry: &e})
	require.NoError(t, err)
	return p
}

var published = time.Date(2027, 1, 15, 8, 0, 0, 0, time.UTC) // 1800000000

func withField(value string) *broker.Message {
	return &broker.Message{Timestamp: published, Body: []byte(`{"expires_at": ` + value + `}`)}
}

func TestEveryCommonSpellingOfAnInstantIsRead(t *testing.T) {
	p := policy(t, "s", config.Expiry{Field: "expires_at"})
	for _, value := range []string{
		`"2027-01-15T06:00:00Z"`, `"2027-01-15 06:00:00z"`, `"2027-01-15T06:00Z"`, `"2027-01-15T06:00:00.000+0000"`,
		`"2027-01-15t14:00:00,0+08:00"`, `"2027-01-15T14:00+08:00[Asia/Shanghai]"`, `"2027-01-15T06:00Z[UTC]"`,
		`"2027-01-15 14:00:00+08"`, `"2027-01-15 01:00:00 -0500"`, `"2027-01-15 06:00:00 UTC"`, `"2027/01/15 14:00:00 +08:00"`,
		`"2027-01-15 14:00:00 +0800 CST m=+0.000012"`, `"2027-01-15 10:00:00 +0400 +04"`, `"20270115T060000Z"`,
		`"Fri, 15 Jan 2027 06:00:00 GMT"`, `"Fri, 15 Jan 2027 11:30:00 +0530"`, `"Fri Jan 15 06:00:00 UTC 2027"`,
		`"Fri Jan 15 2027 14:00:00 GMT+0800 (China Standard Time)"`, `"Fri Jan 15 06:00:00 +0000 2027"`,
		`1799992800`, `" 1799992800 "`, `1799992800.0001`, `1799992800000`, `1.7999928e12`, `1799992800000000`,
		`1799992800000000000`, `"\/Date(1799992800000+0800)\/"`,
	} {
		deadline, err := p.Deadline(withField(value))
		require.NoError(t, err, value)
		require.Equal(t, -2*time.Hour, deadline.Sub(published), value)
	}
}

func TestTheEarlierOfTheFieldAndTheAgeHolds(t *testing.T) {
	p := policy(t, "s", config.Expiry{MaxAge: keys.Duration(6 * time.Hour), Field: "expires_at"})
	for value, after := range map[string]time.Duration{
		`1800003600.5`:           time.Hour + 500*time.Millisecond,
		`"9999-12-31T00:00:00Z"`: 6 * time.Hour,
	} {
		deadline, err := p.Deadline(withField(value))
		require.NoError(t, err, value)
		require.Equal(t, after, deadline.Sub(published), value)
	}
}

func TestAFieldThatGivesNoTimeLeavesOnlyTheAge(t *testing.T) {
	p := policy(t, "s", config.Expiry{MaxAge: keys.Duration(6 * time.Hour), Field: "expires_at"})
	for value, want := range map[string]error{
		`"2027-01-15T09:00:00"`:          errNoInstant,
		`"2027-01-15 09:00:00 CST"`:      errNoInstant,
		`"Fri Jan 15 14:00:00 CST 2027"`: errNoInstant,
		`"2027-01-15"`:                   errNoInstant,
		`{"expires_at": 1800003600}`:     errNoInstant,
		`"0001-01-01T00:00:00Z"`:         errFarOff,
		`0`:                              errFarOff,
		`3600`:                           errFarOff,
		`1209600000`:                     errFarOff, // 14 days in milliseconds
		`2592000000`:                     errFarOff, // 30 days
		`20270115090000`:                 errFarOff,
		`"NaN"`:                          errFarOff,
		`null`:                           forward.ErrNoExpiry,
		`""`:                             forward.ErrNoExpiry,
	} {
		deadline, err := p.Deadline(withField(value))
		require.ErrorIs(t, err, want, value)
		require.Equal(t, 6*time.Hour, deadline.Sub(published), value)
	}
}

func TestAMessageWithNoAgeDoesNotExpire(t *testing.T) {
	p := policy(t, "s", config.Expiry{MaxAge: keys.Duration(time.Hour)})
	for _, timestamp := range []time.Time{{}, time.UnixMilli(-1)} {
		deadline, err := p.Deadline(&broker.Message{Timestamp: timestamp})
		require.Zero(t, deadline)
		require.ErrorIs(t, err, forward.ErrNoExpiry)
	}
}

func TestAnExemptionHoldsForOneScheduler(t *testing.T) {
	first, second := policy(t, "first", config.Expiry{MaxAge: 1}), policy(t, "second", config.Expiry{MaxAge: 1})
	m := &broker.Message{Timestamp: published}
	first.Exempt(m)
	first.Exempt(m)
	require.Len(t, m.Headers, 1)
	deadline, _ := first.Deadline(m)
	require.Zero(t, deadline)
	deadline, _ = second.Deadline(m)
	require.NotZero(t, deadline)
}
