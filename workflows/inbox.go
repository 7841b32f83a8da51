package workflows

import (
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"
)

// Interceptor returns what a worker, or a replayer, must be given to run Scheduler.
//
// The SDK has a channel for each signal name, which loses the order of a pause and a resume that arrive
// together, and it drops a signal whose input does not decode. This puts every signal, as it came, into
// one channel.
func Interceptor() interceptor.WorkerInterceptor { return new(funnel) }

const inboxName = "inbox"

// letter is a signal in the inbox.
type letter struct {
	Name  string
	Input []byte
}

type funnel struct {
	interceptor.WorkerInterceptorBase
}

func (*funnel) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &inboundFunnel{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type inboundFunnel struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (f *inboundFunnel) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	l := letter{Name: in.SignalName}
	if inputs := in.Arg.GetPayloads(); len(inputs) > 0 {
		l.Input = inputs[0].GetData()
	}
	wrapped, err := converter.GetDefaultDataConverter().ToPayloads(l)
	if err != nil {
		return err
	}
	return f.Next.HandleSignal(ctx, &interceptor.HandleSignalInput{SignalName: inboxName, Arg: wrapped})
}
