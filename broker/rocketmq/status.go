package rocketmq

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

// statusError is a refusal by the proxy. It arrives as a status inside the response of a successful gRPC call.
type statusError struct {
	code v2.Code
	text string
}

func (e *statusError) Error() string {
	switch e.code {
	case v2.Code_TOPIC_NOT_FOUND:
		return errNoTopic.Error()
	case v2.Code_CONSUMER_GROUP_NOT_FOUND:
		return "the consumer group does not exist: create it, or correct its name"
	case v2.Code_UNAUTHORIZED, v2.Code_FORBIDDEN:
		return fmt.Sprintf("%s: %s (check the access key and its permissions)", e.code, e.text)
	default:
		return fmt.Sprintf("%s: %s", e.code, e.text)
	}
}

func (e *statusError) Is(target error) bool {
	switch e.code {
	case v2.Code_TOPIC_NOT_FOUND:
		return target == errNoTopic
	case v2.Code_UNAUTHORIZED, v2.Code_FORBIDDEN:
		return target == remoting.ErrDenied
	case v2.Code_INVALID_RECEIPT_HANDLE:
		// The proxy also returns this code for a broker that is missing from its route. In that case the receipt handle
		// works again once the broker is back.
		return target == broker.ErrExpired && !strings.Contains(e.Error(), "cannot find broker")
	case v2.Code_TOO_MANY_REQUESTS, v2.Code_PROXY_TIMEOUT, v2.Code_REQUEST_TIMEOUT, v2.Code_HA_NOT_AVAILABLE,
		v2.Code_MASTER_PERSISTENCE_TIMEOUT, v2.Code_SLAVE_PERSISTENCE_TIMEOUT:
		return target == broker.ErrUnavailable
	default:
		return false
	}
}

// unreachableError is a call that got no answer.
type unreachableError string

func (e unreachableError) Error() string { return string(e) }

func (unreachableError) Is(target error) bool {
	return target == broker.ErrUnavailable
}

// outcome returns the error of a call, whether gRPC failed or the response holds a refusal.
func outcome(answer interface{ GetStatus() *v2.Status }, err error) error {
	if err != nil {
		return explain(err)
	}
	if s := answer.GetStatus(); s.GetCode() != v2.Code_OK {
		return newStatusError(s.GetCode(), s.GetMessage())
	}
	return nil
}

func newStatusError(code v2.Code, text string) error {
	firstLine, _, _ := strings.Cut(text, "\n") // The rest is a Java stack trace.
	return &statusError{code, firstLine}
}

// explain rewrites an error from the client or from gRPC so that an operator can understand it.
func explain(err error) error {
	if refusal, ok := errors.AsType[*rmq.ErrRpcStatus](err); ok {
		return newStatusError(v2.Code(refusal.Code), refusal.Message)
	}
	s := status.Convert(err)
	switch s.Code() {
	case codes.Unavailable:
		if strings.Contains(s.Message(), "preface") {
			return unreachableError("what answers is not a proxy's gRPC port (usually 8081), or it wants TLS: " + s.Message())
		}
		return unreachableError("the proxy cannot be reached: " + s.Message())
	case codes.DeadlineExceeded:
		return unreachableError("the proxy did not answer in time")
	default:
		return err
	}
}

func hasCode(err error, wanted ...v2.Code) bool {
	refusal, ok := errors.AsType[*statusError](err)
	return ok && slices.Contains(wanted, refusal.code)
}
