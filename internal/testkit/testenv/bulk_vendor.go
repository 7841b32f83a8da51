package testenv

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Bulk is an API that takes one JSON object, or an array of them. Each has a number n, and is invalid if it has "bad": true.
// The answer to an array has a status for each item in "items", as that of Elasticsearch has.
type Bulk struct {
	// RefusesWhole has it answer 400, and take nothing, if any item is invalid.
	RefusesWhole bool
	// Takes is how long each request takes.
	Takes time.Duration

	mu     sync.Mutex
	taken  map[int]bool
	counts BulkCounts
}

// BulkCounts is what a Bulk has seen. Taken counts each item once, and Repeats the times that it came again.
type BulkCounts struct{ Requests, Taken, Repeats int }

type bulkItem struct {
	N   int
	Bad bool
}

func (b *Bulk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A part of a body is not JSON.
	isOne := !bytes.HasPrefix(body, []byte("["))
	if isOne {
		body = fmt.Appendf(nil, "[%s]", body)
	}
	var items []bulkItem
	err := json.Unmarshal(body, &items)
	time.Sleep(b.Takes)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.counts.Requests++
	anyBad := slices.ContainsFunc(items, func(item bulkItem) bool { return item.Bad })
	if err != nil || anyBad && (isOne || b.RefusesWhole) {
		http.Error(w, `{"error":"invalid"}`, http.StatusBadRequest)
		return
	}
	results := make([]string, len(items))
	for i, item := range items {
		results[i] = fmt.Sprintf(`{"status":%d}`, b.take(item))
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"errors":%t,"items":[%s]}`, anyBad, strings.Join(results, ","))
}

func (b *Bulk) take(item bulkItem) (status int) {
	if b.taken == nil {
		b.taken = make(map[int]bool)
	}
	switch {
	case item.Bad:
		return http.StatusBadRequest
	case b.taken[item.N]:
		b.counts.Repeats++
	default:
		b.counts.Taken++
		b.taken[item.N] = true
	}
	return http.StatusCreated
}

// Counts returns what it has seen so far.
func (b *Bulk) Counts() BulkCounts {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.counts
}
