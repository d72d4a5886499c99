import { Redirect, Route, Router, Switch } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { ME, useApi } from "./api/client";
import { MeContext, useMay } from "./api/session";
import type { Me } from "./api/types";
import { AuditPage } from "./audit/AuditPage";
import { LedgerPage } from "./audit/LedgerPage";
import { EditorPage } from "./editor/EditorPage";
import { FlowsPage } from "./flows/FlowsPage";
import { PythonFlowPage } from "./flows/PythonFlows";
import { HomePage } from "./home/HomePage";
import { useStartView } from "./home/useStartView";
import { InboxPage } from "./inbox/InboxPage";
import { Navigation } from "./Navigation";
import { KeysPage } from "./passkeys/KeysPage";
import { KEYS_PAGE } from "./passkeys/signing";
import { FILTERED, runsWhere } from "./runs/filters";
import { RunPage } from "./runs/RunPage";
import { RunsPage } from "./runs/RunsPage";
import { SignIn } from "./SignIn";
import { SettingsPage } from "./settings/SettingsPage";
import { UsePage } from "./trial/UsePage";
import { Boundary } from "./ui/Boundary";
import { Loading } from "./ui/Notices";
import { Restricted } from "./ui/Roles";
import { useTheme } from "./ui/theme";

/** The router leaves characters such as `@` and `:` escaped. */
const plain = decodeURIComponent;

const OF_FLOWS_AND_RUNS = /^\/(home|flows|python|use|runs)/;

function Views({ location, startView }: { location: string; startView: string }) {
  const seesFlows = useMay()("runner or viewer");
  if (location === "/" && !seesFlows) return <Redirect to="/inbox" replace />;
  const routes = <Routes startView={startView} />;
  return OF_FLOWS_AND_RUNS.test(location) ? <Restricted need="runner or viewer">{routes}</Restricted> : routes;
}

const Routes = ({ startView }: { startView: string }) => (
  <Switch>
    <Route path="/" component={startView === "/home" ? HomePage : FlowsPage} />
    <Route path="/home" component={HomePage} />
    <Route path="/flows" component={FlowsPage} />
    <Route path="/flows/:id">{({ id }) => <EditorPage id={plain(id)} />}</Route>
    <Route path="/python/:name">{({ name }) => <PythonFlowPage name={plain(name)} />}</Route>
    <Route path="/use/:id/:way/:runId?">
      {({ id, way, runId }) => (
        <Restricted need="runner">
          <UsePage id={plain(id)} way={way} runId={runId} />
        </Restricted>
      )}
    </Route>
    <Route path={/^\/runs(?:\/where\/.*)?$/}>{() => <RunsPage />}</Route>
    <Route path="/runs/of/:id">{({ id }) => <Redirect to={runsWhere({ workflow_id: plain(id) })} replace />}</Route>
    <Route path="/runs/:id">{({ id }) => <RunPage id={plain(id)} />}</Route>
    <Route path="/inbox" component={InboxPage} />
    <Route path={KEYS_PAGE} component={KeysPage} />
    <Route path="/ledger">
      <Restricted need="auditor">
        <LedgerPage />
      </Restricted>
    </Route>
    <Route path="/verify" component={AuditPage} />
    <Route path="/settings/:section?">{({ section }) => <SettingsPage section={section} />}</Route>
    <Redirect to="/" replace />
  </Switch>
);

export function App({ linkError }: { linkError?: string }) {
  const { data, error } = useApi<Me>(ME);
  const [location] = useHashLocation();
  const switchTheme = useTheme();
  const me = error?.status === 401 ? undefined : data;
  const startView = useStartView(me);
  const standsAlone = location.startsWith("/use/");
  // Another flow or run begins afresh. What follows in the path is only a state of the same view.
  // The editor sees to that itself, as a new flow's first save changes its path.
  const view = location.split("/", ["/flows/", FILTERED].some((path) => location.startsWith(path)) ? 2 : 3).join("/");
  return (
    <Router hook={useHashLocation}>
      <MeContext value={me}>
        {me && startView && !standsAlone && <Navigation me={me} startView={startView} onSwitchTheme={switchTheme} />}
        <main key={view}>
          <Boundary>
            {me ? (
              startView && <Views location={location} startView={startView} />
            ) : location === "/verify" ? (
              <AuditPage />
            ) : error?.status === 401 ? (
              <SignIn error={linkError} />
            ) : (
              <Loading error={error} />
            )}
          </Boundary>
        </main>
      </MeContext>
    </Router>
  );
}
