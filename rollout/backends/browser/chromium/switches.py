"""The switches with which we start Chromium, beside Playwright's."""

# Chromium reads only the last --disable-features, so this repeats what matters of Playwright's.
_DISABLED_FEATURES = (
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,LensOverlay,MediaRouter,PaintHolding,OptimizationHints,"
    "ThirdPartyStoragePartitioning,AvoidCorsURLLoaderRestartOnRedirect,NetworkTimeServiceQuerying,"
    "PreconnectToSearch,Translate,"
    # Scroll bars show in screenshots, as they do in BrowserGym.
    "OverlayScrollbars,ExtendedOverlayScrollbars,"
    # All frames of a tab share a process, so that one session sees them all.
    "IsolateOrigins,site-per-process,IsolateSandboxedIframes,"
    # A swipe scrolls by its length, and not by a guess of where the finger will be.
    "ResamplingScrollEvents,FilteringScrollPrediction,"
    # A load reuses the tab's compositor.
    "RenderDocument,"
    # A script that is compiled as it arrives is compiled again, although the renderer has its code.
    "ScriptStreaming"
)
ALWAYS = (
    "--disable-site-isolation-trials",
    # A context keeps its renderer from site to site, and past a Cross-Origin-Opener-Policy.
    "--renderer-process-limit=1",
    "--disable-smooth-scrolling",
    # Else a scaled tab sets its text otherwise once it has loaded a second page.
    "--disable-font-subpixel-positioning",
    f"--disable-features={_DISABLED_FEATURES}",
    # The first is Playwright's. The second saves a process, and a hop for each request.
    "--enable-features=CDPScreenshotNewSurface,NetworkServiceInProcess2",
)
HEADLESS = ("--disable-gpu", "--in-process-gpu")
