package workflows

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Interceptor returns the interceptor that a worker or a replayer needs for Run.
//
// The SDK has a channel for each signal name, which loses the order of a pause and a resume that arrive together. It
// also drops a signal whose input does not decode. The interceptor puts every signal, undecoded, into one channel.
func Interceptor() interceptor.WorkerInterceptor { return new(signalInterceptor) }

// inboxName names the one channel that receives all signals.
const inboxName = "inbox"

// signal is an entry in the inbox: the name under which a signal was sent, its undecoded input, and who sent it.
type signal struct {
	Name  string
	Input []byte
	By    string
}

const longestActor = 200

func newSignal(name string, inputs *commonpb.Payloads, header map[string]*commonpb.Payload) signal {
	return signal{Name: name, Input: inputAt(inputs, 0), By: report.Shorten(string(header[ActorHeader].GetData()), longestActor)}
}

// inputAt returns one of the inputs of a signal or a workflow, undecoded, or nil if there are not so many.
func inputAt(inputs *commonpb.Payloads, i int) []byte {
	if i >= len(inputs.GetPayloads()) {
		return nil
	}
	return inputs.GetPayloads()[i].GetData()
}

type signalInterceptor struct {
	interceptor.WorkerInterceptorBase
}

func (*signalInterceptor) InterceptWorkflow(
	_ workflow.Context, next interceptor.WorkflowInboundInterceptor,
) interceptor.WorkflowInboundInterceptor {
	return &inboundSignalInterceptor{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type inboundSignalInterceptor struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (i *inboundSignalInterceptor) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	sig := newSignal(in.SignalName, in.Arg, interceptor.WorkflowHeader(ctx))
	wrapped, err := converter.GetDefaultDataConverter().ToPayloads(sig)
	if err != nil {
		return err
	}
	return i.Next.HandleSignal(ctx, &interceptor.HandleSignalInput{SignalName: inboxName, Arg: wrapped})
}
