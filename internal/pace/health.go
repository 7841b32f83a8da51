package pace

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Health is the Law that stops the flow while a URL answers with anything but success.
type Health struct {
	// Read returns the status code of the URL's answer.
	Read func(context.Context) (status int, err error)
}

func (Health) describe() description {
	return description{kind: report.KindHealth, subject: "the downstream's health", interval: time.Second}
}

func (h Health) step(ctx context.Context, _ traffic, _ *memory) (report.Verdict, error) {
	status, err := h.Read(ctx)
	if err != nil {
		return report.Verdict{}, err
	}
	reason := fmt.Sprintf("the health check answers %d", status)
	if !Healthy(status) {
		return stop(reason), nil
	}
	return report.Verdict{Reason: reason}, nil
}

// Healthy reports whether a status code lets messages flow.
func Healthy(status int) bool { return status >= http.StatusOK && status < http.StatusMultipleChoices }
