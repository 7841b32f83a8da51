package webhook

import (
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/internal/expr"
)

// Rules say what an answer means, where its status does not. Each is a CEL expression, or empty. docs/http.md lists the
// variables.
type Rules struct {
	// SuccessIf must hold for a 2xx to confirm a message. Without it, a 2xx confirms unless its JSON reports a failure.
	SuccessIf string `json:"success_if,omitempty"`
	// RefuseIf dead-letters the message. It comes before SuccessIf.
	RefuseIf string `json:"refuse_if,omitempty"`
	// ThrottleIf slows the scheduler down. It comes before the other two.
	ThrottleIf string `json:"throttle_if,omitempty"`
}

type compiledRules struct{ success, refuse, throttle rule }

// rule never holds if it was not given.
type rule struct {
	key       string
	condition *expr.Condition
}

func (r Rules) compile() (compiledRules, error) {
	success, errSuccess := compileRule("response.success_if", r.SuccessIf)
	refuse, errRefuse := compileRule("response.refuse_if", r.RefuseIf)
	throttle, errThrottle := compileRule("response.throttle_if", r.ThrottleIf)
	return compiledRules{success: success, refuse: refuse, throttle: throttle}, errors.Join(errSuccess, errRefuse, errThrottle)
}

func compileRule(key, text string) (rule, error) {
	if text == "" {
		return rule{}, nil
	}
	condition, err := expr.CompileCondition(text)
	if err != nil {
		return rule{}, fmt.Errorf("%s: %w", key, err)
	}
	return rule{key: key, condition: condition}, nil
}

func (r rule) given() bool { return r.condition != nil }

func (r rule) readsBody() bool { return r.given() && r.condition.ReadsResponseBody() }

func (r rule) holds(in *expr.Input) (bool, error) {
	if !r.given() {
		return false, nil
	}
	holds, err := r.condition.Holds(in)
	if err != nil {
		return false, fmt.Errorf("%s fails, since %w", r.key, err)
	}
	return holds, nil
}

// interestIn says which bodies can change what an answer with this status means.
func (r compiledRules) interestIn(status int) interest {
	is2xx := status/100 == 2
	switch {
	case r.throttle.readsBody() || r.refuse.readsBody() || is2xx && r.success.readsBody():
		return inAnyBody
	case is2xx && !r.success.given():
		return inJSON
	default:
		return inNoBody
	}
}
