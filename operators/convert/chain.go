package convert

import "streamctl/engine"

// chain joins a reader to a writer, neither of which holds records back.
// If there is nothing to write, it returns the reader.
func (s *setup) chain(reader, writer engine.Processor) engine.Processor {
	if s.To == "" && s.KeyTo == "" {
		return reader
	}
	return &chained{reader: reader, writer: writer}
}

// chained rejects a message as it came, and emits nothing of it, if either stage fails on it.
type chained struct {
	reader, writer engine.Processor
	between        engine.Output
}

func (*chained) Flush(*engine.Output) error { return nil }

func (c *chained) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		c.between.Records, c.between.Rejected = c.between.Records[:0], c.between.Rejected[:0]
		if err := c.reader.Process(batch[i:i+1], &c.between); err != nil {
			return err
		}
		out.Rejected = append(out.Rejected, c.between.Rejected...)
		emitted, rejected := len(out.Records), len(out.Rejected)
		if err := c.writer.Process(c.between.Records, out); err != nil {
			return err
		}
		if len(out.Rejected) > rejected {
			out.Records, out.Rejected = out.Records[:emitted], out.Rejected[:rejected+1]
			out.Rejected[rejected].Record = batch[i]
		}
	}
	return nil
}

// splitChain is a chain whose reader keeps something per split.
type splitChain struct {
	engine.SplitProcessor
	chain engine.Processor
}

func (c splitChain) Process(batch []engine.Record, out *engine.Output) error {
	return c.chain.Process(batch, out)
}
