//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"syscall"
	"time"

	"streamctl/connectors/marklogic/marklogictest"
	"streamctl/e2e/internal/servers"
)

const markLogicOrderInterval = 2 * time.Second

// markLogic is the stand-in, which runs in this process. Its view shop.orders keeps growing.
type markLogic struct {
	server       *marklogictest.Server
	stopOrdering context.CancelFunc
	ordering     sync.WaitGroup
}

func startMarkLogic(ctx context.Context, port int) (*markLogic, error) {
	server, err := marklogictest.Start(marklogictest.Options{Port: port})
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("start the MarkLogic stand-in: port %d: %w", port, servers.ErrPortBusy)
	}
	if err != nil {
		return nil, err
	}
	orders := server.CreateView("shop", "orders",
		marklogictest.Column{Name: "id", Type: "long"},
		marklogictest.Column{Name: "customer", Type: "string"},
		marklogictest.Column{Name: "status", Type: "string"},
		marklogictest.Column{Name: "total", Type: "decimal"},
		marklogictest.Column{Name: "updated_at", Type: "dateTime"},
	)
	for id := 1; id <= sampleOrders; id++ {
		orders.Insert(markLogicOrder(id))
	}
	m := &markLogic{server: server}
	ctx, m.stopOrdering = context.WithCancel(context.WithoutCancel(ctx))
	m.ordering.Go(func() {
		for id := sampleOrders + 1; ; id++ {
			select {
			case <-ctx.Done():
				return
			case <-time.After(markLogicOrderInterval):
				orders.Insert(markLogicOrder(id))
			}
		}
	})
	return m, nil
}

func markLogicOrder(id int) marklogictest.Row {
	cents := (1 + rand.IntN(3)) * pick(products).cents
	return marklogictest.Row{
		strconv.Itoa(id),
		pick(customers).Name,
		pick([]string{"placed", "paid", "shipped"}),
		fmt.Sprintf("%d.%02d", cents/100, cents%100),
		time.Now().UTC().Format(time.RFC3339),
	}
}

func (m *markLogic) stop() error {
	m.stopOrdering()
	m.ordering.Wait()
	return m.server.Close()
}
