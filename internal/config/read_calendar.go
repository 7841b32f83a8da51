package config

import (
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/internal/window"
)

const (
	maxExceptDates = 1000
	// MaxMessages bounds a quota, and any other count of messages that an operator gives.
	MaxMessages = 1_000_000_000_000
)

// readCalendar reports whether the window's days are sound.
func readCalendar(b *block, w *Window) bool {
	before := b.report.errors
	days := b.get("days")
	names := days.words(100)
	if days.node != nil && len(names) == 0 && b.report.errors == before {
		days.fail("is empty: name the days, or remove the key for every day")
	}
	var err error
	if w.Days, err = window.ParseDays(names...); err != nil {
		days.fail("%v", err)
	}

	dates := b.get("except_dates")
	for _, text := range dates.words(maxExceptDates) {
		date, err := window.ParseDate(text)
		if err != nil {
			dates.fail("%v", err)
		}
		w.ExceptDates = append(w.ExceptDates, date)
	}
	slices.Sort(w.ExceptDates)
	w.ExceptDates = slices.Compact(w.ExceptDates)
	return b.report.errors == before
}

// words reads a list, or one line with commas.
func (v value) words(most int) []string {
	items := []value{v}
	if v.absent() || v.node.Kind != yaml.ScalarNode {
		items = v.list(most)
	}
	var words []string
	for _, item := range items {
		for word := range strings.SplitSeq(item.text(), ",") {
			if word = strings.TrimSpace(word); word != "" {
				words = append(words, word)
			}
		}
	}
	return words
}

// readPacing comes after the window's times and its limit.
func readPacing(b *block, w *Window) {
	w.MaxMessages = int64(b.get("max_messages").integer(1, MaxMessages, 0))
	warmUp := b.get("warm_up")
	switch w.WarmUp = warmUp.duration(0, 24*time.Hour); {
	case w.WarmUp == 0:
	case b.get("rate_limiter_config").absent():
		warmUp.fail("needs a rate to climb to: add rate_limiter_config: {rate: 100}")
	case time.Duration(w.WarmUp) > w.Daily().Length():
		warmUp.warn("is longer than the window, which will never reach its rate")
	}
}
