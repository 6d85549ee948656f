const { createElement: h, useEffect, useRef, useState } = React;
const M = MaterialUI;

mixpanel.init('benchmark', { api_host: 'OTHER_HOST', batch_requests: false, track_pageview: true });
addEventListener('click', (event) => mixpanel.track('click', { on: event.target.tagName }));
const consentModal = { description: 'This site uses cookies.', acceptAllBtn: 'Accept all' };
CookieConsent.run({
  hideFromBots: false,
  categories: { analytics: {} },
  language: { default: 'en', translations: { en: { consentModal } } },
});

function Overview({ orders }) {
  const canvas = useRef();
  useEffect(() => {
    const shown = orders.slice(0, 40);
    const datasets = [{ label: 'Total', data: shown.map((each) => each.total) }];
    const chart = new Chart(canvas.current, { type: 'bar', data: { labels: shown.map((each) => each.id), datasets } });
    return () => chart.destroy();
  }, [orders]);
  const card = (title) => h(M.Grid, { item: true, xs: 3, key: title },
    h(M.Card, null, h(M.CardHeader, { title, subheader: `${orders.length} orders` })));
  return h(M.Grid, { container: true, spacing: 2 }, ['Day', 'Week', 'Month', 'Year'].map(card),
    h(M.Grid, { item: true, xs: 8 }, h('canvas', { ref: canvas })));
}

function Orders({ orders }) {
  const [wanted, setWanted] = useState('');
  const [open, setOpen] = useState(null);
  const row = (order) => h(M.TableRow, { key: order.id, hover: true }, ...[
    h(M.Checkbox), order.id, h(M.Avatar, null, order.customer[0]), order.customer,
    h(M.Chip, { label: `€${order.total}` }), h(M.Button, { onClick: () => setOpen(order) }, 'Open'),
  ].map((each) => h(M.TableCell, null, each)));
  const refund = () => {
    document.title = `Refunded ${open.customer} ${open.id}`;
    setOpen(null);
  };
  return h(M.Paper, { sx: { p: 2 } },
    h(M.TextField, { label: 'Customer', value: wanted, onChange: (event) => setWanted(event.target.value) }),
    h(M.Table, { size: 'small' },
      h(M.TableBody, null, orders.filter((each) => each.customer.includes(wanted)).slice(0, 50).map(row))),
    h(M.Dialog, { open: Boolean(open) }, h(M.DialogTitle, null, 'This order can be refunded'),
      h(M.DialogActions, null, h(M.Button, { onClick: refund }, 'Refund'))));
}

function App() {
  const [orders, setOrders] = useState(null);
  const [tab, setTab] = useState(0);
  useEffect(() => { fetch('/orders.json').then((reply) => reply.json()).then(setOrders); }, []);
  return h(M.Box, null, h(M.CssBaseline),
    h(M.AppBar, { position: 'static' }, h(M.Toolbar, null, h(M.Typography, { variant: 'h6' }, 'Sales'))),
    h(M.Tabs, { value: tab, onChange: (event, index) => setTab(index) },
      h(M.Tab, { label: 'Overview' }), h(M.Tab, { label: 'Orders' })),
    h(M.Box, { p: 2 }, orders ? h(tab ? Orders : Overview, { orders }) : h(M.Skeleton, { height: 400 })));
}

ReactDOM.createRoot(document.getElementById('root')).render(h(App));
