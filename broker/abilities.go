package broker

import "io"

// Abilities has each optional interface that a source and a sink implement. A field is nil where they lack it.
type Abilities struct {
	// These are the source's.
	SourceOpener    Opener
	Preparer        Preparer
	Lender          Lender
	Sharer          Sharer
	Keeper          Keeper
	FaultReporter   FaultReporter
	Diverter        Diverter
	Replier         Replier
	Redriver        Redriver
	DeadLetterStore DeadLetterStore
	Searcher        Searcher
	Seeker          Seeker
	SeekPlanner     SeekPlanner

	// These are the sink's.
	SinkOpener  Opener
	SinkCloser  io.Closer
	BatchSink   BatchSink
	Requester   Requester
	Router      Router
	LimitedSink LimitedSink
}

// AbilitiesOf lists what a source and a sink can do. It calls none of their methods, so either may be nil, or a nil
// pointer that stands for its type. A wrapper hides the abilities of what it wraps, so pass the ends themselves.
func AbilitiesOf(source Source, sink Sink) Abilities {
	var a Abilities
	a.SourceOpener, _ = source.(Opener)
	a.Preparer, _ = source.(Preparer)
	a.Lender, _ = source.(Lender)
	a.Sharer, _ = source.(Sharer)
	a.Keeper, _ = source.(Keeper)
	a.FaultReporter, _ = source.(FaultReporter)
	a.Diverter, _ = source.(Diverter)
	a.Replier, _ = source.(Replier)
	a.Redriver, _ = source.(Redriver)
	a.DeadLetterStore, _ = source.(DeadLetterStore)
	a.Searcher, _ = source.(Searcher)
	a.Seeker, _ = source.(Seeker)
	a.SeekPlanner, _ = source.(SeekPlanner)

	a.SinkOpener, _ = sink.(Opener)
	a.SinkCloser, _ = sink.(io.Closer)
	a.BatchSink, _ = sink.(BatchSink)
	a.Requester, _ = sink.(Requester)
	a.Router, _ = sink.(Router)
	a.LimitedSink, _ = sink.(LimitedSink)
	return a
}
