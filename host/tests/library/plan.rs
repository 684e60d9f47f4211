//! The calls that follow a take.

use leasekit::{
    BoxError, memory,
    plan::{Settings, claim, plan, scan},
};

#[tokio::test]
async fn a_take_is_claimed_checkpointed_released_and_resumed() -> Result<(), BoxError> {
    let (store, mut settings) = (memory(), Settings::new("leases", "edge"));
    settings.keys = Some(vec!["a".into()]);
    let takes = async || Ok::<_, BoxError>(plan(&settings, &scan(store.clone()).await?, 5000, None)?.takes);

    let mut first = claim(store.clone(), &takes().await?[0]).await?.unwrap();
    first.renew().await?;
    first.checkpoint("page-1").await?;
    assert!(first.is_held() && !first.is_wanted() && takes().await?.is_empty());
    let token = first.token();
    first.release().await?;

    let mut second = claim(store.clone(), &takes().await?[0]).await?.unwrap();
    assert_eq!((second.cursor(), second.token() > token), (Some("page-1"), true));
    second.finish().await?;
    assert!(takes().await?.is_empty());
    Ok(())
}
