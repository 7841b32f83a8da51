package ingress

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
)

// code names a kind of problem for programs, and has its status.
type code struct {
	name   string
	status int
}

var (
	codeMalformed    = code{"malformed", http.StatusBadRequest}
	codeUnauthorized = code{"unauthorized", http.StatusUnauthorized}
	codeNoRoute      = code{"no_such_route", http.StatusNotFound}
	codeNoScheduler  = code{"no_such_scheduler", http.StatusNotFound}
	codeNoMessage    = code{"no_such_message", http.StatusNotFound}
	codeTooSlow      = code{"too_slow", http.StatusRequestTimeout}
	codeTooLate      = code{"too_late", http.StatusConflict}
	codeTooLarge     = code{"too_large", http.StatusRequestEntityTooLarge}
	codeEncoded      = code{"encoded", http.StatusUnsupportedMediaType}
	codeUnsupported  = code{"unsupported", http.StatusUnprocessableEntity}
	codeKeyReused    = code{"key_reused", http.StatusUnprocessableEntity}
	codeRefused      = code{"refused", http.StatusUnprocessableEntity}
	codeKeyFull      = code{"key_full", http.StatusTooManyRequests}
	codeFull         = code{"full", http.StatusServiceUnavailable}
	codeUnavailable  = code{"unavailable", http.StatusServiceUnavailable}
)

// problem is an error whose text is for the client.
type problem struct {
	code
	text string
}

func refuse(c code, format string, args ...any) *problem {
	return &problem{c, fmt.Sprintf(format, args...)}
}

func (p *problem) Error() string { return p.text }

// about names the message that has the problem, if there are several.
func (p *problem) about(index, count int) *problem {
	if count == 1 {
		return p
	}
	return refuse(p.code, "message %d: %s", index+1, p.text)
}

// problemOf says what to answer for an error. What a fault of ours says about our servers goes only to the log.
func (in *Ingress) problemOf(err error, scheduler string, r *http.Request) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	switch {
	case errors.Is(err, driver.ErrNoSuchMessage):
		return refuse(codeNoMessage, "%v", err)
	case errors.Is(err, driver.ErrKeyReused):
		return refuse(codeKeyReused, "%v", err)
	case errors.Is(err, driver.ErrKeyFull):
		return refuse(codeKeyFull, "%v, and nothing was stored: try again later", err)
	case errors.Is(err, broker.ErrRefused):
		return refuse(codeRefused, "%v", err)
	case errors.Is(err, driver.ErrFull):
		in.Log.Error("the ingress refuses messages", "scheduler", scheduler, "error", err)
		return refuse(codeFull, "the buffer is full, and nothing was stored: try again later")
	case r.Context().Err() == nil:
		in.Log.Error("the ingress cannot serve a request", "scheduler", scheduler, "error", err)
	}
	return refuse(codeUnavailable, "the buffer has not confirmed this, though it may have it: try again")
}

func (p *problem) write(w http.ResponseWriter) (status int) {
	switch p.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(p.status)
	_ = json.NewEncoder(w).Encode(struct { // The client has gone.
		Code  string `json:"code"`
		Error string `json:"error"`
	}{p.name, p.text})
	return p.status
}
