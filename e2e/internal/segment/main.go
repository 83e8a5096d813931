// Command segment reads a gpfdist location as the segments of a Greenplum
// cluster do, and prints the rows. Run by PostgreSQL's file_fdw, it stands in
// for an external table. It shares no code with the server that it tests.
//
//	segment [flags] gpfdist://host:port/path
package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"sync"
	"time"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "segment:", err)
		os.Exit(1)
	}
}

// cluster is the segments of one scan.
type cluster struct {
	location             *url.URL
	tls                  *tls.Config
	session, transaction string
	segments             int
	late, absent, dying  int

	mu   sync.Mutex
	lose int
	out  io.Writer
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	c := &cluster{out: out, transaction: rand.Text()}
	flags := flag.NewFlagSet("segment", flag.ContinueOnError)
	flags.IntVar(&c.segments, "segments", 3, "size of the cluster")
	flags.StringVar(&c.session, "session", "1", "gp_session_id of the statement")
	flags.IntVar(&c.late, "late", 0, "segments that ask only after the others have ended")
	flags.IntVar(&c.absent, "absent", 0, "segments that never ask")
	flags.IntVar(&c.dying, "die", 0, "segments that hang up after one block, which fails the scan")
	flags.IntVar(&c.lose, "lose", 0, "blocks to drop without an error")
	ca := flags.String("ca", "", "for gpfdists: PEM file with the authority to trust")
	cert := flags.String("cert", "", "for gpfdists: PEM file with the segments' certificate")
	key := flags.String("key", "", "for gpfdists: PEM file with its key")
	timeout := flags.Duration("timeout", 30*time.Second, "time for the whole scan")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() != 1 || min(c.late, c.absent, c.dying) < 0 || c.late+c.absent > c.segments || c.dying+c.absent > c.segments {
		return errors.New("give one location, and no more late, absent or dying segments than there are")
	}
	if c.location, err = url.Parse(flags.Arg(0)); err != nil {
		return err
	}
	switch c.location.Scheme {
	case "gpfdist":
	case "gpfdists":
		if c.tls, err = loadTLS(*ca, *cert, *key); err != nil {
			return err
		}
	default:
		return fmt.Errorf("unknown protocol %q", c.location.Scheme)
	}
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	punctual := c.segments - c.absent - c.late
	if err := c.scanTogether(ctx, 0, punctual); err != nil {
		return err
	}
	return c.scanTogether(ctx, punctual, punctual+c.late)
}

func loadTLS(ca, cert, key string) (*tls.Config, error) {
	// Like libcurl, it offers HTTP/2.
	config := &tls.Config{RootCAs: x509.NewCertPool(), NextProtos: []string{"h2", "http/1.1"}}
	authority, err := os.ReadFile(ca)
	if err != nil {
		return nil, fmt.Errorf("-ca: %w", err)
	}
	if !config.RootCAs.AppendCertsFromPEM(authority) {
		return nil, errors.New("-ca holds no certificate")
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// scanTogether runs the segments from first up to end. As in a statement, one failure cancels the rest.
func (c *cluster) scanTogether(ctx context.Context, first, end int) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var running sync.WaitGroup
	for id := first; id < end; id++ {
		running.Go(func() {
			if err := c.scan(ctx, id); err != nil {
				cancel(fmt.Errorf("seg%d: %w", id, err))
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

var errDied = errors.New("died as asked")

func (c *cluster) scan(ctx context.Context, id int) (err error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	// The stream says whether it was whole, so a failure to close adds nothing.
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, c.request(id)); err != nil {
		return err
	}
	if id >= c.dying {
		return readResponse(conn, c.print)
	}
	if err := readResponse(conn, func([]byte) error { return errDied }); err != nil {
		return err
	}
	return errDied
}

// print writes a block in one piece, so that those of different segments do not mix.
func (c *cluster) print(block []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lose > 0 {
		c.lose--
		return nil
	}
	_, err := c.out.Write(block)
	return err
}
