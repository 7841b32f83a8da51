package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

const queryPath = "/api/v1/query"

// queryAnswer is the JSON of Prometheus's HTTP API. Prometheus's own client is not used, because it reads an answer
// of any size, and puts the URL into its errors.
type queryAnswer struct {
	Status string `json:"status"`
	Error  string `json:"error"`
	// A server that could not reach some of its stores says so in one of these. IsPartial is VictoriaMetrics's.
	Warnings  []string `json:"warnings"`
	IsPartial bool     `json:"isPartial"`
	Data      struct {
		ResultType model.ValueType `json:"resultType"`
		Result     json.RawMessage `json:"result"`
	} `json:"data"`
}

// Query returns the present value of the entry's query. Anything but one recent, finite number is an error: to take it
// for 0 would mean full speed.
func (p Probe) Query(ctx context.Context) (float64, error) {
	sample, err := p.ask(ctx, p.Entry.Query)
	if err != nil {
		return 0, err
	}
	value := float64(sample.Value)
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("the query gives %v, as after a division by zero", value)
	}
	age := time.Since(sample.Timestamp.Time())
	// An answer has the time of the query, and not that of its sample. Prometheus leaves old samples out by
	// lookback_delta, but before 2.43 it ignores that. If the query is a plain series, its age can be asked for.
	if sample.Metric[model.MetricNameLabel] != "" {
		seconds, err := p.ask(ctx, "time() - timestamp("+p.Entry.Query+"\n)") // The line break ends any comment.
		if err != nil {
			return 0, err
		}
		age = max(age, time.Duration(seconds.Value)*time.Second)
	}
	if age > time.Duration(p.Entry.MaxAge) {
		return 0, fmt.Errorf("the sample is %s old, which is over max_age", age.Round(time.Second))
	}
	return value, nil
}

// ask runs an instant query that must give one sample.
func (p Probe) ask(ctx context.Context, query string) (*model.Sample, error) {
	endpoint, err := p.url()
	if err != nil {
		return nil, err
	}
	if !strings.HasSuffix(endpoint.Path, queryPath) {
		endpoint.Path = strings.TrimSuffix(endpoint.Path, "/") + queryPath
	}
	parameters := endpoint.Query()
	parameters.Set("query", query)
	maxAge := strconv.FormatFloat(time.Duration(p.Entry.MaxAge).Seconds(), 'f', -1, 64)
	parameters.Set("lookback_delta", maxAge)
	// These two are for VictoriaMetrics, and other servers ignore them. Without nocache it answers as of 30 seconds ago,
	// under the present time, so the rate would be raised again before the last raise had shown.
	parameters.Set("max_lookback", maxAge)
	parameters.Set("nocache", "1")
	endpoint.RawQuery = parameters.Encode()

	status, body, err := p.get(ctx, endpoint, maxAnswerBytes)
	if err != nil {
		return nil, err
	}
	var answer queryAnswer
	err = json.Unmarshal(body, &answer)
	switch {
	case answer.Status == "error" && (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity):
		// Only these two are about the query. The text of another could repeat a credential.
		return nil, fmt.Errorf("the server refuses the query: %.200q", answer.Error)
	case status != http.StatusOK:
		return nil, fmt.Errorf("the server answers %d: check the url and its credentials", status)
	case len(body) == maxAnswerBytes:
		return nil, errors.New("the answer is over a megabyte: reduce the query to one series, as with max(…)")
	case err != nil || answer.Status != "success":
		return nil, errors.New("the answer is not that of Prometheus's API: check the url")
	case answer.partial():
		// A warning's text is left out, since it can name other servers' URLs.
		return nil, errors.New("the answer has a warning, or is marked as partial, so its number may be too low: " +
			"run the query yourself to see what is missing")
	default:
		return answer.sample()
	}
}

// partial reports whether the server may have left data out. Some versions put mere advice among the warnings, such as
// that a counter's name should end in _total.
func (a queryAnswer) partial() bool {
	isNoAdvice := func(warning string) bool { return !strings.HasPrefix(warning, "PromQL info:") }
	return a.IsPartial || slices.ContainsFunc(a.Warnings, isNoAdvice)
}

// sample returns the answer's only sample.
func (a queryAnswer) sample() (*model.Sample, error) {
	var (
		scalar model.Scalar
		vector []model.Sample
	)
	switch {
	case a.Data.ResultType == model.ValScalar && json.Unmarshal(a.Data.Result, &scalar) == nil:
		return &model.Sample{Value: scalar.Value, Timestamp: scalar.Timestamp}, nil
	case a.Data.ResultType != model.ValVector || json.Unmarshal(a.Data.Result, &vector) != nil:
		return nil, errors.New("the query gives no single number: a range such as [1m] needs a function such as rate(…)")
	case len(vector) == 0:
		return nil, errors.New("the query gives nothing: it matches no series, or none with a sample newer than max_age")
	case len(vector) > 1:
		return nil, fmt.Errorf("the query gives %d series: reduce them to one, as with max(…)", len(vector))
	case vector[0].Histogram != nil:
		return nil, errors.New("the query gives a histogram: take a number from it, as with histogram_quantile(…)")
	default:
		return &vector[0], nil
	}
}
